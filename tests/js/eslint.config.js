import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/node_modules/", "**/.venv/", "**/build/", "**/dist/"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.browser } },
  { files: ["contrib/extension/**"], languageOptions: { globals: globals.webextensions } },
  { files: ["plugins/native-bridge/**"], languageOptions: { globals: globals.nodeBuiltin } },
];
