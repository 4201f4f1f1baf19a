const element = (id) => document.getElementById(id);
const words = (label) => label.replaceAll("_", " ");
const { inspection, labels, alerts } = await (await fetch("alerts")).json();
const items = alerts.map(() => document.createElement("li"));
let current = Math.max(0, alerts.findIndex(({ properties }) => !properties.review));
let queue = Promise.resolve();

function drawItem(index) {
  const { id, properties } = alerts[index];
  items[index].textContent = `${id} ${words(properties.label)}`;
  items[index].className = properties.review ?? "";
}

function show(index) {
  items[current].setAttribute("aria-current", false);
  current = Math.min(Math.max(index, 0), alerts.length - 1);
  items[current].setAttribute("aria-current", true);
  items[current].scrollIntoView({ block: "nearest" });
  const { id, geometry, properties: about } = alerts[current];
  const done = alerts.filter(({ properties }) => properties.review).length;
  element("progress").textContent = `${inspection} · ${done} of ${alerts.length} reviewed`;
  element("title").textContent = items[current].textContent;
  element("verdict").textContent = about.review ?? "not reviewed";
  element("verdict").className = `badge ${about.review ?? ""}`;
  element("facts").textContent = [
    about.tower && `tower ${about.tower}`,
    about.string,
    about.disc && `disc ${about.disc} of ${about.discs}`,
    geometry ? `placed within ${about.error_m} m` : "no position",
    about.damage && words(about.damage),
    `score ${Math.round(100 * about.score)}%`,
    `${about.views} views`,
    about.model_label && `found as ${words(about.model_label)}`,
    about.source,
  ].filter(Boolean).join(" · ");
  element("pictures").hidden = about.kind === "crew";
  for (const name of ["close_up", "context"]) element(name).src = `${id}/${name}`;
  for (const name of ["label", "severity", "note"]) {
    if (document.activeElement !== element(name)) element(name).value = about[name] ?? "";
  }
}

// One step after another, so that quick keys each meet the alert that the last one led to.
function enqueue(step) {
  queue = queue.then(step).catch((error) => {
    element("error").textContent = `Not stored: ${error.message}`;
    element("error").hidden = false;
    show(current);
  });
}

async function send(route, body, advance) {
  const response = await fetch(route, { method: "POST", body: JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer);
  element("error").hidden = true;
  if (!answer) return;
  const index = alerts.findIndex(({ id }) => id === answer.id);
  alerts[index] = answer;
  drawItem(index);
  show(index + advance);
}

const decide = (change, advance = 0) => enqueue(() => send("decide", { id: alerts[current].id, ...change }, advance));
const move = (by) => enqueue(() => show(current + by));
const edit = (name) => {
  element(name).focus();
  element(name).select();
};
const keys = {
  c: () => decide({ review: "confirmed" }, 1),
  r: () => decide({ review: "rejected" }, 1),
  u: () => enqueue(() => send("undo", {}, 0)),
  l: () => edit("label"),
  n: () => edit("note"),
  1: () => decide({ severity: "critical" }),
  2: () => decide({ severity: "serious" }),
  3: () => decide({ severity: "minor" }),
  arrowleft: () => move(-1),
  arrowup: () => move(-1),
  arrowright: () => move(1),
  arrowdown: () => move(1),
};

function onKey(event) {
  const { target, key } = event;
  if (target.matches("input, select")) {
    if (key === "Escape") target.value = alerts[current].properties[target.id] ?? "";
    if (key === "Escape" || key === "Enter") target.blur();
  } else if (!(event.ctrlKey || event.metaKey || event.altKey) && keys[key.toLowerCase()]) {
    event.preventDefault();
    if (!event.repeat || key.startsWith("Arrow")) keys[key.toLowerCase()]();
  }
}

if (alerts.length) {
  element("labels").append(...labels.map((label) => new Option(label)));
  element("list").append(...items);
  items.forEach((item, index) => {
    drawItem(index);
    item.addEventListener("click", () => enqueue(() => show(index)));
  });
  for (const name of ["label", "severity", "note"]) {
    element(name).addEventListener("change", ({ target }) => {
      if (target.value !== (alerts[current].properties[name] ?? "")) decide({ [name]: target.value });
      target.blur(); // Or the next C would choose "critical".
    });
  }
  for (const button of document.querySelectorAll("[data-key]")) {
    button.addEventListener("click", keys[button.dataset.key]);
  }
  document.addEventListener("keydown", onKey);
  document.querySelector("main").hidden = false;
  show(current);
} else {
  element("progress").textContent = `${inspection} has no alerts.`;
}
