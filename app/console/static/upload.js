// Sends the form by XMLHttpRequest, which alone reports an upload's progress. It works without this too.
const form = document.querySelector("#upload");
const [button, bar, status] = ["button", "progress", "#status"].map((name) => form.querySelector(name));
const problem = document.querySelector("#problem");

function show(text) {
  status.textContent = text;
  button.disabled = Boolean(text);
  bar.hidden = !text;
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const request = new XMLHttpRequest();
  request.open("POST", form.action);
  request.responseType = "document";
  request.upload.onprogress = ({ loaded, total }) => {
    bar.value = loaded / total;
    show(`Uploading, ${Math.round(100 * bar.value)}%`);
  };
  request.upload.onload = () => {
    bar.removeAttribute("value");
    show("Calibrating…");
  };
  request.onerror = () => {
    show("");
    status.textContent = "The upload did not get through. Check the file and the connection, and try again.";
  };
  request.onload = () => {
    show("");
    if (request.status === 200) return location.assign(request.responseURL);
    // Only the message is swapped, so that the chosen file stays chosen.
    problem.replaceChildren(request.response?.querySelector("#problem > *") ?? `The server answered ${request.status}.`);
    problem.scrollIntoView({ block: "center" });
  };
  problem.replaceChildren();
  show("Uploading");
  request.send(new FormData(form));
});
