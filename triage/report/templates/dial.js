{
  const { slots, coverages, stops } = JSON.parse(document.getElementById("stops").textContent);
  const slider = document.getElementById("coverage");
  const start = coverages[slider.defaultValue];
  slider.addEventListener("input", () => {
    const text = (slot) => stops[slider.value][slots.indexOf(slot)];
    for (const element of document.querySelectorAll("[data-slot]")) element.textContent = text(element.dataset.slot);
    for (const element of document.querySelectorAll("[data-width]")) element.style.width = text(element.dataset.width);
    slider.setAttribute("aria-valuetext", text("coverage"));
    for (const marker of document.querySelectorAll("svg .dial_marks")) {
      const width = marker.ownerSVGElement.querySelector(".background").getBBox().width;
      marker.setAttribute("transform", `translate(${(coverages[slider.value] - start) * width},0)`);
    }
  });
}
