import Quill from "quill";
import "quill/dist/quill.snow.css";

const quill = new Quill(app, { theme: "snow", placeholder: "Your letter" });
quill.on("text-change", () => report(quill.getContents().ops));
