import { ElButton, ElUpload } from "element-plus";
import "element-plus/dist/index.css";
import { createApp, h } from "vue";

const received = {};
const httpRequest = async ({ file }) => report(Object.assign(received, { [file.name]: await file.text() }));

createApp(() => h(ElUpload, { multiple: true, httpRequest }, () => h(ElButton, () => "Attach"))).mount(app);
