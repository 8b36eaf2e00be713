import { EditorView, basicSetup } from "codemirror";

const watch = EditorView.updateListener.of(({ docChanged, state }) => docChanged && report(state.doc.toString()));
new EditorView({ doc: "total = 0\nprint(total)", extensions: [basicSetup, watch], parent: app });
