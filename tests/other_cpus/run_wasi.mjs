// Runs a WASI program that may read the files that its arguments name: node run_wasi.mjs PROGRAM ARGUMENT...
import { existsSync, readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { WASI } from "node:wasi";

const [program, ...words] = process.argv.slice(2);
const files = words.filter(existsSync).map((file) => resolve(file));
const wasi = new WASI({
  version: "preview1",
  args: [program, ...words.map((word) => (existsSync(word) ? resolve(word) : word))],
  preopens: Object.fromEntries(files.map((file) => [dirname(file), dirname(file)])),
  returnOnExit: true,
});
const { instance } = await WebAssembly.instantiate(readFileSync(program), { wasi_snapshot_preview1: wasi.wasiImport });
process.exitCode = wasi.start(instance);
