// Evaluates to a list of what is wrong with the open page.
(() => {
  const faults = [];
  const shown = (selector) => [...document.querySelectorAll(selector)].filter((e) => e.checkVisibility());
  const blame = (fault, elements) => faults.push(...elements.map((e) => `${fault}: ${e.outerHTML.slice(0, 120)}`));
  const root = document.documentElement;

  if (root.scrollWidth > root.clientWidth) faults.push(`the page is ${root.scrollWidth} wide`);
  if (window.ran || document.images.length) faults.push("recorded text became markup");
  const loaded = performance.getEntriesByType("resource").filter((entry) => entry.name !== location.href);
  faults.push(...loaded.map((entry) => `it loaded ${entry.name}`));

  const scrolls = (e) => /auto|scroll/.test(getComputedStyle(e).overflowX);
  blame("scrolls out of the keyboard's reach", shown("main *").filter((e) => scrolls(e) && e.tabIndex < 0));
  const unnamed = (e) => !(e.ariaLabel || (e.matches("a, button, summary") && e.textContent.trim()));
  blame("has no name", shown("a[href], button, summary, input, select, [role=img]").filter(unnamed));
  const wordless = (e) => !e.textContent.trim() && !e.closest("svg[aria-label]");
  blame("speaks by colour alone", shown(".good, .bad, .warn").filter(wordless));

  // WCAG's contrast ratio. A canvas turns any CSS colour into bytes, and blends layers.
  const paint = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (layers) => {
    for (const colour of layers) {
      paint.fillStyle = colour;
      paint.fillRect(0, 0, 1, 1);
    }
    const linear = (c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
    const [r, g, b] = [...paint.getImageData(0, 0, 1, 1).data].map((byte) => linear(byte / 255));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (e) => (e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : []);
  const faint = (e) => {
    const ratio = luminance(behind(e)) / luminance([getComputedStyle(e).color]);
    return Math.max(ratio, 1 / ratio) < 4.5;
  };
  const speaks = (e) => [...e.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim());
  blame("is too faint", shown("body :not(svg *)").filter((e) => speaks(e) && faint(e)));

  const dark = luminance(behind(document.body)) < 0.5;
  if (dark !== matchMedia("(prefers-color-scheme: dark)").matches) faults.push("it ignores the colour scheme");
  return faults;
})();
