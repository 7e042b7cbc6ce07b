// The trials are drawn here. Every exact figure comes from the endpoint that the form names.
import { send } from "./forms.js";

const MOST_TRIALS_SHOWN = 1000;
const form = document.querySelector("#lab");
const byId = (id) => document.getElementById(id);
let run = null;

function reset() {
  run = null;
  byId("results").hidden = true;
  byId("waiting").hidden = false;
}

function start() {
  const query = new URLSearchParams({ p: form.elements.p.value, n: form.elements.n.value });
  const exact = send("GET", `${form.dataset.endpoint}?${query}`).then((reply) => reply && JSON.parse(reply.responseText));
  return { exact, counts: new Map(), steps: 0 };
}

function say(id, figure, note) {
  byId(id).textContent = figure;
  byId(`${id}-note`).textContent = note;
}

function showTrials(trials, errors) {
  const marks = trials.slice(0, MOST_TRIALS_SHOWN).map((isError) =>
    Object.assign(document.createElement("span"), { className: isError ? "error" : "", textContent: isError ? "×" : "" }),
  );
  const more = trials.length - marks.length;
  byId("trials").replaceChildren(...marks, more ? ` and ${more} more` : "");
  byId("trials").ariaLabel = `${errors} errors in ${trials.length} trials`;
}

function draw(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  byId("histogram").append(element);
}

function showHistogram(distribution) {
  const observed = (errors) => (run.counts.get(errors) ?? 0) / run.steps;
  const worthShowing = [...distribution.keys()].filter((errors) => distribution[errors] > 2e-4 || observed(errors));
  const [first, last] = [worthShowing[0], worthShowing.at(-1)];
  const slot = 100 / (last - first + 1);
  const top = Math.max(...worthShowing.flatMap((errors) => [distribution[errors], observed(errors)]));
  byId("histogram").replaceChildren();
  for (const part of [0, 0.5, 1]) {
    const y = `${100 - 100 * part}%`;
    draw("line", { class: "grid", x1: 0, x2: "100%", y1: y, y2: y });
    draw("text", { x: -8, y, dy: 4, "text-anchor": "end" }, `${+(100 * top * part).toPrecision(2)}%`);
  }
  for (let errors = first; errors <= last; errors++) {
    const middle = (errors - first + 0.5) * slot;
    for (const [kind, share, offset] of [["bar", observed(errors), -0.38], ["bar muted", distribution[errors], 0.02]]) {
      const height = (100 * share) / top;
      draw("rect", { class: kind, x: `${middle + offset * slot}%`, width: `${0.36 * slot}%`, y: `${100 - height}%`, height: `${height}%` });
    }
    if ((errors - first) % Math.ceil((last - first + 1) / (last > 99 ? 7 : 14)) === 0) {
      draw("text", { x: `${middle}%`, y: "100%", dy: 18, "text-anchor": "middle" }, errors);
    }
  }
}

async function step() {
  const mine = (run ??= start());
  const exact = await mine.exact;
  if (mine !== run) return; // Reset while the figures were on their way.
  if (!exact) return reset();
  const trials = Array.from({ length: exact.n }, () => Math.random() < exact.p);
  const errors = trials.filter(Boolean).length;
  run.counts.set(errors, (run.counts.get(errors) ?? 0) + 1);
  run.steps += 1;

  const guess = (name) => (form.elements[name].value ? `you predicted ${form.elements[name].value}` : "");
  say("errors", errors, exact.shown.asked);
  say("expected", exact.shown.expected, guess("errors"));
  say("none", exact.shown.none, guess("none"));
  say("steps", run.steps, `${run.counts.get(0) ?? 0} with no error`);
  showTrials(trials, errors);
  showHistogram(exact.distribution);
  byId("results").hidden = false;
  byId("waiting").hidden = true;
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  byId("problem").replaceChildren();
  step();
});

function startAgain() {
  form.elements.errors.value = form.elements.none.value = "";
  reset();
}

byId("reset").addEventListener("click", startAgain);
// Steps and predictions under another p or n belong to another distribution.
for (const name of ["p", "n"]) form.elements[name].addEventListener("input", startAgain);
