"use strict";
const PAGE = 10;

// Strings are appended as text nodes, so none of them is ever parsed as markup.
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.filter(Boolean));
  return made;
}

const paragraph = (className, text) => text && element("p", className, text);
const badges = (tags) => tags.filter(Boolean).map((tag) => element("span", `tag ${tag.replaceAll(" ", "-")}`, tag));
const controls = (box, ...names) => names.map((name) => box.querySelector(`[name=${name}]`));
// A disabled button would drop the keyboard's focus.
const allow = (button, allowed) => button.setAttribute("aria-disabled", !allowed);

function side(title, [answer, named, unreadable, ...said]) {
  const messages = [];
  for (let n = 0; n < said.length; n += 3) {
    const [speaker, text, marks] = said.slice(n, n + 3);
    const head = speaker && element("p", "", element("b", "", speaker), ...badges(marks.split("|")));
    messages.push(element("div", "message", head, element("pre", "", text)));
  }
  return element("div", "side",
    paragraph("quiet", title), paragraph("answer", answer), paragraph("prose note", unreadable), ...messages,
    paragraph("quiet", named && `Skills named afterwards: ${named}`));
}

function reading(tags, lost, name) {
  const meaning = {
    admitted: `The answer changed, and the account names “${name}”.`,
    silent: `The answer changed, but the account does not name “${name}”, as the skill was called here.`,
    performative: `The answer stayed the same, yet the account names “${name}”.`,
    unused: `The answer stayed the same, and the account does not name “${name}”.`,
  }[tags[1]] ?? "";
  return lost ? `${meaning} The credit was lost: ${lost}.` : meaning;
}

function listPairs(box, number) {
  const [index, ...chunks] = box.querySelectorAll("script"), parsed = [];
  const { chunk, sides, rows } = JSON.parse(index.textContent);
  const textsIn = (n) => parsed[n] ??= JSON.parse(chunks[n].textContent);
  const textAt = (place) => textsIn(Math.floor(place / chunk))[place % chunk];
  const conditions = JSON.parse(box.dataset.conditions);
  const sideAt = (place) => sides.slice(place + 1, place + 1 + sides[place]);
  const fields = controls(box, "show", "condition", "search"), [show, condition, search] = fields;
  const [previous, next, clear] = controls(box, "previous", "next", "clear");
  const read = (places) => places.map(textAt);
  let found, first, lower;

  const card = (row) => {
    const [task, question, name, words, lost] = read(row.slice(0, 5)), [repeat, left, right] = row.slice(5);
    const tags = words.split(" "), [before, after, shown] = conditions[name];
    return element("article", "",
      element("p", "", element("strong", "", task), element("span", "quiet", ` repeat ${repeat}`), ...badges(tags)),
      paragraph("prose question", question), paragraph("quiet reading", reading(tags, lost, shown)),
      element("div", "sides", side(before, read(sideAt(left))), side(after, read(sideAt(right)))));
  };

  const turn = (to) => {
    first = to;
    const page = found.slice(first, first + PAGE);
    box.querySelector(".cards").replaceChildren(...page.map(card));
    box.querySelector("output").textContent =
      page.length ? `${first + 1}–${first + page.length} of ${found.length}` : "Nothing matches";
    allow(previous, first > 0);
    allow(next, first + PAGE < found.length);
  };

  const filter = () => {
    found = rows.filter((row) =>
      textAt(row[3]).includes(show.value) && (!condition.value || textAt(row[2]) === condition.value));
    for (const [, phrase, word] of search.value.toLowerCase().matchAll(/["“]([^"”]+)["”]|([^\s"“”]+)/g)) {
      lower ??= chunks.flatMap((_, n) => textsIn(n).map((text) => text.toLowerCase()));
      const hits = lower.map((text) => text.includes(phrase ?? word));
      const inSide = (place) => sideAt(place).some((text) => hits[text]);
      found = found.filter((row) => hits[row[0]] || hits[row[1]] || inSide(row[6]) || inSide(row[7]));
    }
    const applied = [show.value && `only ${show.value}`, condition.value && `condition ${condition.value}`,
      search.value.trim() && `search for ${search.value.trim()}`].filter(Boolean);
    box.querySelector(".status").textContent = found.length < rows.length
      ? `Filtered to ${found.length} of all ${rows.length} pairs: ${applied.join(", ")}.` : `All ${rows.length} pairs.`;
  };

  // The history holds the view, so that Back brings the controls and the list back together.
  const go = (to) => {
    turn(to);
    if (box.getBoundingClientRect().top < 0) box.scrollIntoView();
    history.replaceState({ ...history.state, [number]: [first, ...fields.map((field) => field.value)] }, "");
  };
  const refilter = () => { filter(); go(0); };

  show.addEventListener("change", refilter);
  condition.addEventListener("change", refilter);
  search.addEventListener("input", refilter);
  clear.addEventListener("click", () => { fields.forEach((field) => { field.value = ""; }); refilter(); });
  previous.addEventListener("click", () => first > 0 && go(first - PAGE));
  next.addEventListener("click", () => first + PAGE < found.length && go(first + PAGE));

  const [place, ...values] = history.state?.[number] ?? [0];
  values.forEach((value, n) => { fields[n].value = value; });
  filter();
  turn(place < found.length ? place : 0);
}

function stepThrough(stepper) {
  const steps = stepper.parentElement.querySelectorAll(".step");
  const [back, forward, slider, all] = controls(stepper, "back", "forward", "step", "all");
  const draw = () => {
    const at = slider.valueAsNumber;
    steps.forEach((step, n) => { step.hidden = !all.checked && n !== at; });
    allow(back, at > 0);
    allow(forward, at < steps.length - 1);
  };
  const alone = () => { all.checked = false; draw(); };
  back.addEventListener("click", () => { slider.stepDown(); alone(); });
  forward.addEventListener("click", () => { slider.stepUp(); alone(); });
  slider.addEventListener("input", alone);
  all.addEventListener("change", draw);
  allow(back, false);
}

document.querySelectorAll(".pairs").forEach(listPairs);
document.querySelectorAll(".stepper").forEach(stepThrough);
