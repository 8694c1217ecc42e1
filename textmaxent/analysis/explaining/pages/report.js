// Labels are known here only by their numbers, so no text of the user's is ever read as code or markup.
const chooser = document.getElementById("label");
const errors = [...document.querySelectorAll(".error")];

function show(gold, predicted) {
  for (const error of errors) {
    const pair = [error.dataset.gold, error.dataset.predicted];
    error.hidden = predicted === undefined
      ? gold !== "" && !pair.includes(gold)
      : pair[0] !== gold || pair[1] !== predicted;
  }
  for (const part of document.querySelectorAll("[data-label]")) {
    part.hidden = gold !== "" && part.dataset.label !== gold && part.dataset.label !== predicted;
  }
  document.getElementById("shown").textContent = errors.filter((error) => !error.hidden).length;
}

chooser.addEventListener("change", () => show(chooser.value));
document.getElementById("everything").addEventListener("click", () => show((chooser.value = "")));

const matrix = document.querySelector(".matrix");
matrix.addEventListener("click", (event) => {
  const cell = event.target.closest("td[data-predicted]");
  if (cell) {
    chooser.value = cell.parentElement.dataset.gold;
    show(chooser.value, cell.dataset.predicted);
    document.getElementById("errors").scrollIntoView();
  }
});
matrix.addEventListener("mouseover", (event) => {
  const column = event.target.closest("td")?.cellIndex;
  [...matrix.rows[0].cells].forEach((head, at) => head.classList.toggle("lit", at === column));
});
show(chooser.value);
