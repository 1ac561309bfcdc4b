// Shows the download and the results. The model runs in a worker, so that typing never waits for it.

const MODEL = "https://huggingface.co/sentence-transformers/all-MiniLM-L6-v2/resolve/main/";
const MOST_SENTENCES = 50;

const element = (id) => document.getElementById(id);
const megabytes = (bytes) => (bytes / 1e6).toFixed(1);

let worker;
let isIdle = false;
/** The text that the worker was last given. */
let compared;

function start() {
  worker?.terminate();
  [isIdle, compared] = [false, undefined];
  element("failure").hidden = true;
  element("progress").hidden = false;
  worker = new Worker("worker.js", { type: "module" });
  worker.onerror = () => fail("The page's code did not load. Has `cargo xtask browser` built it?");
  worker.onmessage = ({ data }) => {
    if (data.error) return fail(data.error);
    if (data.file) return showProgress(data);
    if (data.scores) showScores(data);
    element("progress").hidden = true;
    isIdle = true;
    compare();
  };
  // `?model=URL` names another folder with the same files.
  const folder = new URLSearchParams(location.search).get("model") ?? MODEL;
  worker.postMessage({ folder: folder.replace(/\/?$/, "/") });
}

/** Gives the worker the latest text, once it has finished with the last. */
function compare() {
  const text = element("sentences").value;
  if (!isIdle || text === compared) return;
  compared = text;
  const sentences = text.split("\n").map((line) => line.trim()).filter(Boolean);
  if (sentences.length < 2 || sentences.length > MOST_SENTENCES) {
    element("status").textContent = `Type from 2 to ${MOST_SENTENCES} sentences.`;
    return element("results").replaceChildren();
  }
  isIdle = false;
  worker.postMessage({ sentences });
}

function showProgress({ file, received, total }) {
  const whole = total ? ` of ${megabytes(total)}` : "";
  element("status").textContent = `Downloading ${file}: ${megabytes(received)}${whole} MB`;
  if (total) element("progress").value = received / total;
  else element("progress").removeAttribute("value");
}

function showScores({ sentences, scores }) {
  const table = document.createElement("table");
  const heading = (scope, textContent) => Object.assign(document.createElement("th"), { scope, textContent });
  table.insertRow().append(heading("col", "Sentence"), ...sentences.map((_, at) => heading("col", at + 1)));
  sentences.forEach((sentence, at) => {
    const row = table.insertRow();
    row.append(heading("row", `${at + 1}. ${sentence}`));
    for (const score of scores.subarray(at * sentences.length, (at + 1) * sentences.length)) {
      const cell = row.insertCell();
      cell.textContent = score.toFixed(2);
      cell.style.background = `rgb(40 130 240 / ${Math.max(score, 0) * 0.6})`;
    }
  });
  element("results").replaceChildren(table);
  element("status").textContent = "1 is the same meaning, and about 0 is unrelated.";
}

function fail(reason) {
  element("reason").textContent = reason;
  element("status").textContent = "";
  element("failure").hidden = false;
  element("progress").hidden = true;
}

element("sentences").oninput = compare;
element("retry").onclick = start;
start();
