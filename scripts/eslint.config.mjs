// ESLint's recommended rules, for scripts/lint.sh.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

// The repository has no package.json, and lint.sh keeps the packages here.
const require = createRequire(new URL("../.tools/eslint/", import.meta.url));
const js = require("@eslint/js");
const globals = require("globals");

const page = "adapters/admin/src/server/page";
const unchecked = readFileSync(new URL("unchecked-javascript.txt", import.meta.url), "utf8").trim().split("\n");

export default [
  { ignores: [".tools/", "**/target/", ...unchecked.map((name) => `${page}/${name}`)] },
  js.configs.recommended,
  { files: [`${page}/**/*.js`], languageOptions: { globals: globals.browser } },
  { ignores: [`${page}/**`], languageOptions: { globals: globals.node } },
];
