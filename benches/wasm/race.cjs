// Times MiniLM on Sconce and on candle, in turn. `cargo xtask bench-wasm` runs it.

const assert = require("node:assert");
const fs = require("node:fs");
const path = require("node:path");

const ROUNDS = 7;
const NAMES = ["sconce", "candle"];

const [bindings, folder] = process.argv.slice(2);
const read = (file) => fs.readFileSync(path.join(folder, file));
const models = new (require(bindings).Models)(read("config.json"), read("model.safetensors"));

console.log("| Workload | sconce/ndarray | candle | Ratio |\n|---|--:|--:|--:|");
for (const [batch, length] of [[1, 16], [8, 128]]) {
  const ids = BigInt64Array.from({ length: batch * length }, (_, at) => BigInt((at * 7919) % 30000));
  const [ours, theirs] = NAMES.map((name) => models[name](ids, batch));
  assert(ours.length === theirs.length && ours.every((x, at) => Math.abs(x - theirs[at]) < 1e-3));

  const times = NAMES.map(() => []);
  for (let round = 0; round < ROUNDS; round++) {
    NAMES.forEach((name, at) => {
      const start = performance.now();
      models[name](ids, batch);
      times[at].push(performance.now() - start);
    });
  }
  const [a, b] = times.map((all) => all.sort((x, y) => x - y)[ROUNDS >> 1]);
  console.log(`| \`minilm_${batch}x${length}\` | ${a.toFixed(1)} ms | ${b.toFixed(1)} ms | ${(a / b).toFixed(2)} |`);
}
