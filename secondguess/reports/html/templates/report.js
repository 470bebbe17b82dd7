"use strict";
const PAGE = 10;

// Strings are appended as text nodes, so none of them is ever parsed as markup.
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function side(title, [answer, reply, named]) {
  return element("div", "side",
    element("p", "quiet", title), element("p", "answer", answer),
    element("pre", "", reply), element("p", "quiet", `Skills named afterwards: ${named}`));
}

function card([task, question, condition, tags, repeat, ...sides]) {
  const badges = tags.split(" ").map((tag) => element("span", `tag ${tag}`, tag));
  return element("article", "",
    element("p", "", element("strong", "", task), element("span", "quiet", ` ${repeat}`), ...badges),
    element("p", "prose", question),
    element("div", "sides", side("Without the skill", sides.slice(0, 3)), side(`With it (${condition})`, sides.slice(3))));
}

for (const box of document.querySelectorAll(".pairs")) {
  const { texts, rows } = JSON.parse(box.querySelector("script").textContent);
  const [show, condition, search, previous, next] = ["show", "condition", "search", "previous", "next"]
    .map((name) => box.querySelector(`[name=${name}]`));
  let found, first, lower;

  const turn = (to) => {
    first = to;
    const page = found.slice(first, first + PAGE);
    box.querySelector(".cards").replaceChildren(...page.map((row) => card(row.map((place) => texts[place]))));
    box.querySelector("output").textContent =
      page.length ? `${first + 1}–${first + page.length} of ${found.length}` : "Nothing matches";
    previous.disabled = first === 0;
    next.disabled = first + PAGE >= found.length;
    if (box.getBoundingClientRect().top < 0) box.scrollIntoView();
  };

  const filter = () => {
    const words = search.value.trim().toLowerCase();
    const hits = words && (lower ??= texts.map((text) => text.toLowerCase())).map((text) => text.includes(words));
    found = rows.filter((row) =>
      texts[row[3]].includes(show.value)
      && (!condition.value || texts[row[2]] === condition.value)
      && (!words || row.some((place, column) => hits[place] && (column < 2 || column > 4))));
    turn(0);
  };

  show.addEventListener("change", filter);
  condition.addEventListener("change", filter);
  search.addEventListener("input", filter);
  previous.addEventListener("click", () => turn(first - PAGE));
  next.addEventListener("click", () => turn(first + PAGE));
  filter();
}
