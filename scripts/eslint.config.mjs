// ESLint's recommended rules, for scripts/lint.sh.
import { createRequire } from "node:module";

// The repository has no package.json, and lint.sh keeps the packages here.
const require = createRequire(new URL("../.tools/eslint/", import.meta.url));
const js = require("@eslint/js");
const globals = require("globals");

const page = "adapters/admin/src/server/page";
// These are older than the check.
const unchecked = [
  "activity", "answers", "api", "attempt", "change", "dom", "frame", "health", "keyboard", "main", "object", "objects", "overview",
  "parts", "queue", "route", "saved", "slider", "sources", "standing", "time", "timeline", "tree", "words", "yaml",
];

export default [
  { ignores: [".tools/", "**/target/", ...unchecked.map((name) => `${page}/${name}.js`)] },
  js.configs.recommended,
  { files: [`${page}/**/*.js`], languageOptions: { globals: globals.browser } },
  { ignores: [`${page}/**`], languageOptions: { globals: globals.node } },
];
