import js from "@eslint/js";
import globals from "globals";

// Paths are from the repository's root, where it is run.
export default [
  { ignores: ["**/.installed/"] },
  js.configs.recommended,
  { files: ["tests/**"], languageOptions: { globals: globals.node } },
  { files: ["src/**"], languageOptions: { globals: globals.browser } },
];
