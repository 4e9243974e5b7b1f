import js from "@eslint/js";
import globals from "globals";

export default [{ ignores: [".installed/"] }, js.configs.recommended, { languageOptions: { globals: globals.node } }];
