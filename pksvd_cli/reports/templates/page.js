"use strict";

// A row of buttons of which one is pressed. `choose` gets that one's data attributes.
function wireSwitch(group, choose) {
  for (const button of group.children) {
    button.addEventListener("click", () => {
      for (const other of group.children) other.setAttribute("aria-pressed", other === button);
      choose(button.dataset);
    });
  }
}

// Calls `move` with each event of a drag that starts on `element`, and with the event before it.
function onDrag(element, move) {
  let last = null;
  element.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    element.setPointerCapture(event.pointerId);
    last = event;
    move(event, last);
  });
  element.addEventListener("pointermove", (event) => {
    if (last?.pointerId !== event.pointerId) return;
    move(event, last);
    last = event;
  });
  for (const type of ["pointerup", "pointercancel"]) element.addEventListener(type, () => (last = null));
}

// The before/after divider, the zoom, panning, and the slider through a stack's planes.
function wireViewer(viewer) {
  const frame = viewer.querySelector(".frame");
  const pane = viewer.querySelector(".window");
  const stage = viewer.querySelector(".stage");
  const divider = viewer.querySelector(".divider");
  const split = viewer.querySelector(".split input");

  // The divider stays in the window while the picture moves under it.
  function showSplit() {
    const box = frame.getBoundingClientRect();
    frame.style.setProperty("--split", `${split.value}%`);
    stage.style.setProperty("--cut", `${box.left + (box.width * split.value) / 100 - stage.getBoundingClientRect().left}px`);
  }

  function splitAt(event) {
    const box = frame.getBoundingClientRect();
    split.value = (100 * (event.clientX - box.left)) / box.width;
    showSplit();
  }

  // The middle of the window, as shares of the picture's width and height.
  let place = [0.5, 0.5];
  function zoomTo(zoom) {
    if (pane.scrollWidth > pane.clientWidth) place[0] = (pane.scrollLeft + pane.clientWidth / 2) / pane.scrollWidth;
    if (pane.scrollHeight > pane.clientHeight) place[1] = (pane.scrollTop + pane.clientHeight / 2) / pane.scrollHeight;
    viewer.dataset.zoom = zoom;
    // 1:1 is one image pixel on one screen pixel, also on dense screens.
    viewer.style.setProperty("--zoomed-width", `${(viewer.dataset.width * (Number(zoom) || 1)) / devicePixelRatio}px`);
    pane.scrollTo(place[0] * pane.scrollWidth - pane.clientWidth / 2, place[1] * pane.scrollHeight - pane.clientHeight / 2);
    showSplit();
  }

  split.addEventListener("input", showSplit);
  pane.addEventListener("scroll", showSplit);
  new ResizeObserver(showSplit).observe(frame);
  onDrag(divider, splitAt);
  onDrag(pane, (event, last) => {
    const overflows = pane.scrollWidth > pane.clientWidth || pane.scrollHeight > pane.clientHeight;
    if (viewer.dataset.zoom === "fit" || !overflows) splitAt(event);
    else pane.scrollBy(last.clientX - event.clientX, last.clientY - event.clientY);
  });
  for (const group of viewer.querySelectorAll(".switch")) {
    wireSwitch(group, ({ zoom, show }) => {
      if (zoom) zoomTo(zoom);
      else viewer.dataset.show = show;
    });
  }
  viewer.querySelector(".planes input")?.addEventListener("input", ({ target }) => {
    [...stage.children].forEach((plane, number) => (plane.hidden = number !== Number(target.value)));
    viewer.querySelector("output").value = stage.children[target.value].dataset.label;
  });
}

function wireChannels(group) {
  const channels = group.closest(".channels").querySelectorAll(".channel");
  wireSwitch(group, ({ channel }) => channels.forEach((each, number) => (each.hidden = number !== Number(channel))));
}

// Sorting by a column, filtering, and opening an image's details from its row.
function wireTable(table) {
  const body = table.tBodies[0];
  const headers = [...table.tHead.rows[0].cells];
  const byName = new Intl.Collator(undefined, { numeric: true }).compare;
  const byNumber = (a, b) => Number(a.replace("inf", "Infinity")) - Number(b.replace("inf", "Infinity")) || 0;

  headers.forEach((header, column) => {
    header.querySelector("button")?.addEventListener("click", () => {
      const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      for (const other of headers) other.removeAttribute("aria-sort");
      header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");

      const isText = header.classList.contains("text");
      const isBlank = (key) => !isText && (key === "" || key === "nan");
      const rows = [...body.rows].map((row) => ({ row, key: row.cells[column].dataset.key }));
      // Rows with no value come last in both directions.
      rows.sort((a, b) => isBlank(a.key) - isBlank(b.key) || sign * (isText ? byName : byNumber)(a.key, b.key));
      body.replaceChildren(...rows.map(({ row }) => row));
    });
  });

  document.querySelector("#filter").addEventListener("input", (event) => {
    const wanted = event.target.value.toLowerCase();
    for (const row of body.rows) {
      row.hidden = ![...row.querySelectorAll(".text")].some((cell) => cell.dataset.key.toLowerCase().includes(wanted));
    }
  });

  for (const link of table.querySelectorAll("a")) {
    link.addEventListener("click", () => (document.querySelector(link.hash).open = true));
  }
}

document.querySelectorAll(".viewer").forEach(wireViewer);
document.querySelectorAll(".channels > .toolbar .switch").forEach(wireChannels);
document.querySelectorAll("#images").forEach(wireTable);
