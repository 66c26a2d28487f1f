// These functions run in the browser, through `evaluate`, so each must stand alone.

/**
 * What falls short of WCAG's contrast: 4.5:1 for text, and 3:1 for icons, bars and the edges of fields. Disabled
 * controls are exempt there too. `checked` counts what was measured.
 */
export function faintParts() {
  for (const animation of document.getAnimations()) animation.cancel();
  const pixel = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true });
  const ancestry = (element) => (element ? [...ancestry(element.parentElement), element] : []);

  /** The luminance of the element's backgrounds, with a colour painted over them. */
  function luminance(element, colour = 'transparent') {
    const paint = (fill, alpha) => {
      Object.assign(pixel, { fillStyle: fill, globalAlpha: alpha }).fillRect(0, 0, 1, 1);
    };
    paint('white', 1);
    let opacity = 1;
    for (const style of ancestry(element).map((each) => getComputedStyle(each))) {
      paint(style.backgroundColor, (opacity *= Number(style.opacity)));
    }
    paint(colour, opacity);
    const [r, g, b] = [...pixel.getImageData(0, 0, 1, 1).data]
      .map((value) => value / 255)
      .map((value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  }

  const faint = new Set();
  let checked = 0;
  function check(what, over, colour, least) {
    const [low, high] = [luminance(over), luminance(over, colour)].sort((a, b) => a - b);
    const ratio = (high + 0.05) / (low + 0.05);
    if (ratio < least) faint.add(`${what}: ${colour} has ${ratio.toFixed(2)}:1`);
    checked++;
  }

  for (const element of document.body.querySelectorAll('*')) {
    if (!element.checkVisibility({ visibilityProperty: true, opacityProperty: true })) continue;
    if (element.closest(':disabled, [aria-disabled=true]')) continue;
    const style = getComputedStyle(element);
    const text = [...element.childNodes].flatMap((node) => (node instanceof Text ? node.data : [])).join('');
    if (text.trim()) check(`"${text.trim().slice(0, 40)}"`, element, style.color, 4.5);
    if (element.matches('svg')) check(`an icon in "${element.parentElement.textContent}"`, element, style.color, 3);
    if (element.matches('.bar > *, .track > *, .swatch')) {
      check(`the mark ${element.outerHTML}`, element.parentElement, style.backgroundColor, 3);
    }
    if (element.matches('input[placeholder]')) {
      check('a placeholder', element, getComputedStyle(element, '::placeholder').color, 4.5);
    }
    if (element.matches('input:not([type=checkbox], [type=radio]), select, .segments [aria-pressed=true]')) {
      check(`the edge of ${element.localName}`, element.parentElement, style.borderTopColor, 3);
    }
  }
  return { faint: [...faint], checked };
}

/** The texts that hold `part` and are cut off, leave their cell, or cannot be seen whole without scrolling sideways. */
export function cutTexts(part) {
  const cut = new Set();
  let checked = 0;
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode());) {
    if (!node.data.includes(part) || !node.parentElement.checkVisibility()) continue;
    checked++;
    const range = document.createRange();
    range.selectNode(node);
    const text = range.getBoundingClientRect();
    for (let element = node.parentElement; element; element = element.parentElement) {
      const { overflowX } = getComputedStyle(element);
      const box = element.getBoundingClientRect();
      const isCell = element.matches('[role=rowheader], [role=columnheader]');
      const isOutside = text.left < box.left - 1 || text.right > box.right + 1;
      const isPage = element.matches('main, dialog, aside');
      if ((isCell || isPage || overflowX === 'hidden') && isOutside) cut.add(node.data);
      if (isCell && (text.top < box.top - 2 || text.bottom > box.bottom + 2)) cut.add(node.data);
      if (overflowX !== 'auto') continue;
      if (text.width > box.width) cut.add(node.data);
      break;
    }
  }
  return { cut: [...cut], checked };
}
