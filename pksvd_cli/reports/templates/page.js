"use strict";

function wireViewer(viewer) {
  const stage = viewer.querySelector(".stage");
  const frame = viewer.querySelector(".window");
  const slider = viewer.querySelector("input");
  const showSplit = () => stage.style.setProperty("--split", `${slider.value}%`);

  slider.addEventListener("input", showSplit);
  for (const type of ["pointerdown", "pointermove"]) {
    stage.addEventListener(type, (event) => {
      if (event.buttons !== 1) return;
      const box = stage.getBoundingClientRect();
      slider.value = (100 * (event.clientX - box.left)) / box.width;
      showSplit();
    });
  }

  for (const button of viewer.querySelectorAll("button")) {
    button.addEventListener("click", () => {
      for (const other of button.parentElement.children) other.setAttribute("aria-pressed", other === button);
      Object.assign(viewer.dataset, button.dataset);
      if (!Number(button.dataset.zoom)) return;
      // 1:1 is one image pixel on one screen pixel, also on dense screens.
      const width = (viewer.dataset.width * button.dataset.zoom) / devicePixelRatio;
      viewer.style.setProperty("--zoomed-width", `${width}px`);
      frame.scrollTo((width * slider.value) / 100 - frame.clientWidth / 2, (frame.scrollHeight - frame.clientHeight) / 2);
    });
  }
}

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
document.querySelectorAll("#images").forEach(wireTable);
