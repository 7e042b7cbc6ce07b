// One key makes each choice, and Enter decides. A decision is final, so no single key makes one.
const form = document.querySelector("#decision");

document.addEventListener("keydown", (event) => {
  const skipsNumber = event.target.matches("input[name=label]") && event.key.toLowerCase() === "s";
  const isTyping = !skipsNumber && event.target.matches("select, input:not([type=radio], [type=checkbox])");
  if (event.key === "Enter" && event.repeat) return event.preventDefault();
  if (isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const choice = [...form.querySelectorAll("[data-key]")].find((each) => each.dataset.key === event.key.toLowerCase());
  if (!choice) return;
  event.preventDefault();
  choice.focus();
  choice.click();
  if (["other", "new"].includes(choice.value)) form.elements[choice.value].focus();
});
// In a list, Enter would not send the form by itself.
form.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.repeat || !event.target.matches("select")) return;
  event.preventDefault();
  form.requestSubmit();
});
