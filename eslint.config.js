import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";

// The modules of release 6e8a264 predate the linter. Every other JavaScript file is linted.
const UNLINTED_MODULES = [
  "fera_live/web/static/parts/{api,awake,call,decision,dialogs,dom,focus,header,heat}.js",
  "fera_live/web/static/parts/{keys,lamps,link,marks,notice,player,scoreboard,signals,site,timeline,touches}.js",
  "fera_live/web/static/views/{audience,bout,history,label,setup,upload}.js",
];

export default defineConfig([
  globalIgnores([".venv*/", "build/", "dist/", "openmmlab/", ...UNLINTED_MODULES]),
  js.configs.recommended,
  { files: ["fera_live/web/static/**/*.js"], languageOptions: { globals: globals.browser } },
]);
