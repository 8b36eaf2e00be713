import { ElTree } from "element-plus";
import "element-plus/dist/index.css";
import { createApp } from "vue";

const branch = (label, ...leaves) => ({ label, children: leaves.map((leaf) => ({ label: leaf })) });

createApp(ElTree, {
  data: [branch("Fruit", "Apples", "Pears"), branch("Roots", "Carrots", "Beets")],
  showCheckbox: true,
  onCheck: (_, { checkedNodes }) => report(checkedNodes.filter((node) => !node.children).map((node) => node.label)),
}).mount(app);
