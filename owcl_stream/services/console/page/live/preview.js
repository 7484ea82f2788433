// A camera's picture, with its region, zones and boxes drawn over it.

import { boxStyle, regionStyle, toFractions } from "../core/boxes.js";
import { html, redraw } from "../core/render.js";
import { userText } from "../core/widgets.js";
import { boxesView } from "./boxes.js";
import { paint } from "./cameras.js";
import { OUTLINE_HINT, outlineView, startOutline } from "./outline.js";
import { draggedBox, pointerHandlers } from "./pointer.js";
import { isWholeFrame, resetRegionButton } from "./region.js";

const TOOLS = {
  box: { name: "Draw a box", hint: "Drag across the thing that has no box" },
  region: { name: "Set region", hint: "Drag across the part to watch" },
};

export function previewView(camera, isLive) {
  const { bitmap } = camera.shown;
  const style = { "--aspect": bitmap.width / bitmap.height };
  // Preact calls a `ref` again whenever it is a new function, so each camera keeps its own.
  camera.canvasRef ??= (canvas) => paint(Object.assign(camera, { canvas }));
  const handlers = isLive && pointerHandlers(camera);
  return html`<div class="view" style=${style} data-armed=${!!camera.tool} ...${handlers}>
    <canvas role="img" aria-label="What the camera sees" ref=${camera.canvasRef} />
    ${isLive && overlayView(camera)}
  </div>`;
}

function overlayView(camera) {
  const { press, tool, outline, preview, shown: { prediction } } = camera;
  const dragged = press?.isDrag && draggedBox(press);
  const isNewRegion = dragged && press.tool === "region";
  const region = isNewRegion ? boxStyle(dragged) : regionStyle(preview.region);
  const judged = preview.whole_frame && !isNewRegion && prediction.objects[0]?.box;
  const judgedStyle = judged && boxStyle(toFractions(judged, prediction));
  return html`
    <div class="region" style=${region} data-dims=${!judged} />
    ${judged && html`<div class="judged" style=${judgedStyle} />`}
    <div>${Object.entries(preview.zones).map(zoneView)}</div>
    ${!preview.whole_frame && boxesView(camera)}
    ${dragged && !isNewRegion && html`<div class="drawn" style=${boxStyle(dragged)} />`}
    ${outline && outlineView(camera)}
    ${prediction.omitted > 0 && html`<p class="omitted">${prediction.omitted} more not shown</p>`}
    ${tool && !press && html`<p class="hint">${outline ? OUTLINE_HINT : TOOLS[tool].hint}</p>`}
  `;
}

const zoneView = ([name, region]) =>
  html`<div class="zone" style=${regionStyle(region)}><p class="line">${userText(name)}</p></div>`;

export function toolButtons(camera) {
  const { whole_frame, region } = camera.preview;
  const toolButton = (tool) => {
    const isOn = camera.tool === tool;
    const toggle = ({ detail: clicks, target }) => {
      camera.tool = isOn ? null : tool;
      redraw("live");
      if (camera.tool && !clicks) startOutline(camera, target);
    };
    const props = { "aria-pressed": isOn, onClick: toggle };
    return html`<button class="quiet" ...${props}>${TOOLS[tool].name}</button>`;
  };
  return html`
    ${!whole_frame && toolButton("box")}
    ${isWholeFrame(region) ? toolButton("region") : resetRegionButton(camera)}
  `;
}
