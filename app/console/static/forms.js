// Sends each form that stores something without leaving the page, so that a refusal costs no input and a
// double click sends nothing twice. It uses XMLHttpRequest, which alone reports an upload's progress.
// Every form works without this too.
const problem = document.querySelector("#problem");
const storing = new Set();
let turn = Promise.resolve();

export function say(text, tone = "bad") {
  const notice = Object.assign(document.createElement("p"), { className: `notice ${tone}`, textContent: text });
  notice.role = tone === "bad" ? "alert" : "status";
  problem.replaceChildren(notice);
  problem.scrollIntoView({ block: "nearest" });
}

// Gives the request once it has succeeded. Otherwise it shows why not, and gives null.
export async function send(method, address, body, onProgress = null) {
  const request = new XMLHttpRequest();
  request.open(method, address);
  request.setRequestHeader("X-Requested-With", "XMLHttpRequest");
  request.upload.onprogress = onProgress;
  await new Promise((done) => {
    request.onloadend = done;
    request.send(body);
  });
  if (request.status >= 200 && request.status < 300) return request;
  const shown = parse(request).querySelectorAll("#problem > *");
  if (shown.length) {
    problem.replaceChildren(...shown);
    problem.scrollIntoView({ block: "nearest" });
    problem.querySelector("input[type=password]")?.focus();
  } else if (request.status === 413) {
    say("This is larger than the server takes.");
  } else {
    say("The service did not answer, so this may not have been done. Your input is still here: try again.");
  }
  return null;
}

const parse = (request) => new DOMParser().parseFromString(request.responseText, "text/html");

function setBusy(form, text) {
  form.ariaBusy = text ? "true" : null;
  for (const button of form.querySelectorAll("button")) button.ariaDisabled = form.ariaBusy;
  const progress = form.querySelector(".progress");
  if (!progress) return;
  progress.hidden = !text;
  progress.querySelector("span").textContent = text;
}

// A browser refuses to read a file that has changed since it was chosen, and would only report a failed upload.
async function filesAreAsChosen(form) {
  for (const input of form.querySelectorAll("input[type=file]")) {
    try {
      await input.files[0]?.slice(0, 1).arrayBuffer();
    } catch {
      say(`The file ${input.files[0].name} has changed or moved since you chose it. Choose it again.`);
      input.value = "";
      return false;
    }
  }
  return true;
}

async function post(form, fields) {
  if (!(await filesAreAsChosen(form))) return null;
  const hasFile = form.enctype === "multipart/form-data";
  const showProgress = ({ loaded, total }) => {
    const bar = form.querySelector("progress");
    if (loaded < total) bar.value = loaded / total;
    else bar.removeAttribute("value");
    setBusy(form, loaded < total ? `Uploading, ${Math.round((100 * loaded) / total)}%` : "Working…");
  };
  const body = hasFile ? fields : new URLSearchParams(fields);
  return send("POST", form.getAttribute("action"), body, hasFile ? showProgress : null);
}

async function submit(form, button) {
  const signsInAgain = problem.contains(form);
  const fields = new FormData(form, button);
  setBusy(form, "Sending…");
  const request = await post(form, fields);
  const next = request?.getResponseHeader("Location");
  if (next && !signsInAgain) return location.assign(next); // The form stays busy until the page has gone.
  setBusy(form, "");
  if (!button?.formNoValidate) storing.delete(form);
  if (!request) return;
  if (signsInAgain) return say("You are signed in again. Your input is still here: send it once more.", "good");
  // A page that answers a form names the parts that are new. The rest stays, and so does a chosen file.
  problem.replaceChildren();
  for (const part of parse(request).querySelectorAll("[data-new]")) document.getElementById(part.id).replaceWith(part);
  if (!button?.formNoValidate) document.querySelector("#result")?.scrollIntoView({ block: "nearest" });
  form.dispatchEvent(new Event("answered"));
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post" || "plain" in form.dataset) return;
  event.preventDefault();
  // A second press is dropped. But one that comes while a file's columns are loading waits its turn.
  if (storing.has(form)) return;
  const { submitter } = event;
  if (!submitter?.formNoValidate) storing.add(form);
  turn = turn.then(() => submit(form, submitter));
});
// On Back, the browser may show a page just as it was left: with a busy form, and with what was true then.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
