// Tests the page in headless Chromium, with the model on a server of its own. `cargo xtask browser --test` runs it.

const assert = require("node:assert/strict");
const fs = require("node:fs");
const http = require("node:http");
const path = require("node:path");
const { after, before, test } = require("node:test");
const { chromium } = require("playwright-core");

const [model, screenshots] = process.argv.slice(2);
const TYPES = { ".html": "text/html", ".js": "text/javascript", ".wasm": "application/wasm" };

/** How the server sends the weights. A test replaces it. */
let sendWeights;
const whole = (bytes, response) => response.end(bytes);

const server = http.createServer((request, response) => {
  const { pathname } = new URL(request.url, "http://localhost");
  const file = pathname.startsWith("/model/") ? path.join(model, pathname.slice(7)) : path.join(__dirname, pathname);
  if (!fs.existsSync(file)) return response.writeHead(404).end();
  const bytes = fs.readFileSync(file);
  response.setHeader("content-type", TYPES[path.extname(file)] ?? "application/octet-stream");
  (file.endsWith(".safetensors") ? sendWeights : whole)(bytes, response);
});

let browser;

before(async () => {
  await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
  const places = process.env.PATH.split(path.delimiter).map((folder) => path.join(folder, "chromium"));
  browser = await chromium.launch({ executablePath: places.find(fs.existsSync), args: ["--disable-quic"] });
});

after(async () => {
  await browser.close();
  server.closeAllConnections();
  server.close();
});

async function open(folder, send) {
  sendWeights = send;
  const page = await browser.newPage({ viewport: { width: 900, height: 620 } });
  await page.goto(`http://127.0.0.1:${server.address().port}/index.html?model=${folder}`);
  return page;
}

test("it shows the download, and then the similarities of what is typed", async () => {
  let finish;
  const page = await open("/model", (bytes, response) => {
    response.writeHead(200, { "content-length": bytes.length }).write(bytes.subarray(0, 30e6));
    finish = () => response.end(bytes.subarray(30e6));
  });
  await page.getByText("Downloading model.safetensors: 30.0 of 90.9 MB").waitFor();
  assert.equal((await page.locator("progress").evaluate((bar) => bar.value)).toFixed(2), "0.33");
  finish();
  await page.getByText("3. Interest rates rose again.").waitFor();
  await page.screenshot({ path: path.join(screenshots, "browser.png") });

  const expected = JSON.parse(fs.readFileSync(path.join(__dirname, "../../crates/sconce-models/tests/data/embed.json")));
  const cases = expected.texts.map((text, at) => ({ text, values: expected.embeddings[at] }));
  const markup = "<b>bold</b> 猫";
  await page.locator("textarea").fill(`${cases[0].text}\n\n  ${cases[1].text}\n${markup}`);
  await page.getByText(`3. ${markup}`).waitFor();
  const cosine = cases[0].values.reduce((sum, x, at) => sum + x * cases[1].values[at], 0);
  const scores = await page.locator("td").allTextContents();
  assert.deepEqual(scores.slice(0, 2), ["1.00", cosine.toFixed(2)]);

  await page.locator("textarea").fill("alone");
  await page.getByText("Type from 2 to 50 sentences.").waitFor();
});

test("a failure names its cause, and another try recovers", async () => {
  const failures = [
    ["/nowhere", whole, /config\.json failed \(the server answered 404\)/],
    ["/model", (_, response) => response.destroy(), /model\.safetensors failed/],
    ["/model", (bytes, response) => response.end(bytes.subarray(0, 1e6)), /could not be loaded: .*(cut|short|ends)/],
  ];
  let page;
  for (const [folder, send, cause] of failures) {
    page = await open(folder, send);
    await page.getByRole("alert").waitFor();
    assert.match(await page.getByRole("alert").textContent(), cause);
  }
  sendWeights = whole;
  await page.getByRole("button").click();
  await page.locator("table").waitFor();
  assert(await page.getByRole("alert").isHidden());
});
