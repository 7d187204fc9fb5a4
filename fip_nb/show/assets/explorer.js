// The kernel writes the panel, with every label escaped. This sends it the clicks, and keeps the user's place.

const PLACE = ["data-action", "data-columns", "name"];

/** The numbers of a control's columns: its own, or those in the fields that it reads. */
function columnsOf(control, panel) {
  const { columns, reads } = control.dataset;
  const chosen = (name) => panel.querySelector(`[name="${name}"]`).value;
  const texts = reads ? reads.split(",").map(chosen) : columns.split(",").filter(Boolean);
  return texts.map((text) => (text === "" ? null : Number(text)));
}

/** The control in `panel` that takes the place of the `old` one. */
function successor(old, panel) {
  const isSame = (control) => PLACE.every((name) => control.getAttribute(name) === old.getAttribute(name));
  return [...panel.querySelectorAll("[data-action], [name]")].find(isSame);
}

function showFrame(panel) {
  const slider = panel.querySelector("input[type=range]");
  for (const [number, frame] of panel.querySelectorAll(".fip-frame").entries()) {
    frame.hidden = number !== slider.valueAsNumber;
    if (!frame.hidden) slider.setAttribute("aria-valuetext", frame.firstElementChild.textContent);
  }
}

function redraw(panel, html) {
  const focused = panel.querySelector(":focus");
  const kept = [...panel.querySelectorAll("[data-kept]")];
  const { scrollLeft, scrollTop } = panel.querySelector(".fip-graph") ?? {};
  panel.innerHTML = html;
  panel.querySelector(".fip-graph").scrollTo(scrollLeft, scrollTop);
  for (const old of kept) {
    const control = successor(old, panel);
    if (control) control.value = old.value;
  }
  showFrame(panel);
  if (focused) (successor(focused, panel) ?? panel.querySelector("[data-action=undo]")).focus({ preventScroll: true });
}

function render({ model, el }) {
  const [style, status, panel] = ["style", "div", "div"].map((tag) => el.appendChild(document.createElement(tag)));
  style.textContent = `.fip-still-${model.get("key")} { display: none; }`;
  status.className = "fip-status";
  status.role = "status";
  panel.className = "fip-panel";
  el.classList.add("fip", "fip-live", "tex2jax_ignore", "mathjax_ignore");
  el.dataset.lmSuppressShortcuts = "true"; // JupyterLab would take Enter and the arrow keys for its cells.

  let unanswered = 0;
  const showStatus = () => {
    const isBusy = unanswered > 0 || model.get("busy");
    el.ariaBusy = String(isBusy);
    status.textContent = isBusy ? "Working…" : panel.querySelector(".fip-message").textContent;
  };
  const send = (control) => {
    if (!control || control.ariaDisabled) return;
    unanswered += 1;
    model.send({ action: control.dataset.action, columns: columnsOf(control, panel) });
    showStatus();
  };

  panel.addEventListener("click", ({ target }) => send(target.closest("[data-action]:not(select, input)")));
  panel.addEventListener("change", ({ target }) => send(target.closest(":is(select, input)[data-action]")));
  panel.addEventListener("input", () => showFrame(panel));
  panel.addEventListener("keydown", (event) => {
    if (event.target.matches("g[data-action]") && ["Enter", " "].includes(event.key)) {
      event.preventDefault();
      send(event.target);
    } else if (event.target.matches("input[data-action]") && event.key === "Enter") {
      event.target.blur(); // This fires the change, which JupyterLab keeps Enter from doing.
      event.target.focus();
    }
  });
  model.on("change:html", () => redraw(panel, model.get("html")));
  model.on("change:busy", showStatus);
  model.on("msg:custom", () => {
    unanswered = Math.max(0, unanswered - 1);
    showStatus();
  });
  redraw(panel, model.get("html"));
  showStatus();
}

export default { render };
