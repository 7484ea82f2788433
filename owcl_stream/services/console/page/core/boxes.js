// Boxes: [x0, y0, x1, y1].

export const sizeOf = ([x0, y0, x1, y1]) => [x1 - x0, y1 - y0];

export const scaleBox = (box, factors) => box.map((edge, index) => edge * factors[index % 2]);

export const toFractions = (box, { width, height }) => scaleBox(box, [1 / width, 1 / height]);

export const overlap = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];

/** The style that places an element over a picture. The box is in fractions of the picture. */
export const boxStyle = (box) => regionStyle([box[0], box[1], ...sizeOf(box)]);

export function regionStyle(region) {
  const [left, top, width, height] = region.map((fraction) => `${100 * fraction}%`);
  return { left, top, width, height };
}
