// Shows a file's columns as soon as it is chosen, and offers lists only for the fields that the score reads.
const form = document.querySelector("#upload");

function showFieldsOfTheScore() {
  const chosen = form.querySelectorAll("option[data-reads]:checked, input[data-reads]:checked");
  const reads = [...chosen].flatMap((score) => score.dataset.reads.split(" "));
  for (const list of form.querySelectorAll("[data-output]")) {
    list.hidden = !reads.includes(list.dataset.output);
    list.querySelector("select").disabled = list.hidden;
  }
}

form.addEventListener("answered", showFieldsOfTheScore);
form.addEventListener("change", ({ target }) => {
  showFieldsOfTheScore();
  if (target.type === "file" && target.files.length) form.requestSubmit(form.querySelector("[value=columns]"));
});
