import { ElCascader } from "element-plus";
import "element-plus/dist/index.css";
import { createApp, h, ref } from "vue";

const place = (label, ...inner) => ({ label, value: label, children: inner.map((each) => ({ label: each, value: each })) });
const options = [place("Norway", "Bergen", "Oslo"), place("Portugal", "Lisbon", "Porto")];
const office = ref([]);
const choose = (path) => report((office.value = path));

createApp(() => h(ElCascader, { options, placeholder: "Office", modelValue: office.value, "onUpdate:modelValue": choose })).mount(app);
