import IMask from "imask";

app.innerHTML = "<label>Phone <input type=tel></label>";
const mask = IMask(app.querySelector("input"), { mask: "(000) 000-0000", lazy: false });
mask.on("accept", () => report(mask.value));
