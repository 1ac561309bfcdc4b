// Downloads the model, and then answers each list of sentences with their similarities.

import init, { Files } from "./pkg/module.js";

const FILES = [
  "config.json",
  "modules.json",
  "1_Pooling/config.json",
  "sentence_bert_config.json",
  "tokenizer.json",
  "model.safetensors",
];

let model;

onmessage = async ({ data: { folder, sentences } }) => {
  try {
    if (sentences) return postMessage({ sentences, scores: model.similarities(sentences) });
    await init();
    const files = new Files();
    for (const file of FILES) files.add(file, await download(folder, file));
    model = files.load(folder);
    postMessage({});
  } catch (error) {
    postMessage({ error: `The model could not ${sentences ? "run" : "be loaded"}: ${error.message}` });
  }
};

async function download(folder, file) {
  try {
    const response = await fetch(folder + file);
    if (!response.ok) throw new Error(`the server answered ${response.status}`);
    const total = Number(response.headers.get("content-length"));
    let received = 0;
    const counter = new TransformStream({
      transform(chunk, output) {
        received += chunk.length;
        // A file that was compressed on the way is longer than its header says.
        postMessage({ file, received, total: received > total ? 0 : total });
        output.enqueue(chunk);
      },
    });
    return new Uint8Array(await new Response(response.body.pipeThrough(counter)).arrayBuffer());
  } catch (cause) {
    throw new Error(`downloading ${folder}${file} failed (${cause.message}). Check the connection and the address.`);
  }
}
