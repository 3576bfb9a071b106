// Decompresses a pair's film and pictures on demand. Pictures are shown as images, which cannot run scripts.
const mediaByPair = new Map();

function loadMedia(pair) {
  if (!mediaByPair.has(pair)) mediaByPair.set(pair, decompressBytes(pair.media).then((bytes) => JSON.parse(new TextDecoder().decode(bytes))));
  return mediaByPair.get(pair);
}

// A renderer gives each element its palette name as a class.
const DARK_SVG_STYLE = `<style>@media (prefers-color-scheme: dark) {${Object.entries(DARK_PALETTE).map(([name, colour]) => `.${name} {fill: ${colour}}`).join("")}}</style>`;
const toSvgUrl = (text) => `data:image/svg+xml,${encodeURIComponent(text.replace(/<\/svg>\s*$/, `${DARK_SVG_STYLE}</svg>`))}`;

// Returns an element that is filled with the body and the course of `pair` once it is near the viewport.
function createPictures(pair) {
  const container = createHtml("span", { class: "pictures" });
  callWhenVisible(container, async () => {
    const { film, courseSvg, bodySvg } = await loadMedia(pair);
    const courseUrl = courseSvg ? toSvgUrl(courseSvg) : film.frames?.[Math.floor(film.frames.length / 2)];
    if (bodySvg) container.append(createHtml("img", { class: "body", src: toSvgUrl(bodySvg), alt: `Body of pair ${pair.id}` }));
    if (courseUrl) container.append(createHtml("img", { class: "course", src: courseUrl, alt: `Environment ${pair.id}` }));
  });
  return container;
}

// Returns what `Player.showFilms` takes for one pair.
async function loadFilmEntry(pair, label = "") {
  return { film: (await loadMedia(pair)).film, label, note: pair.startCount > 1 ? `, the best of ${pair.startCount} starts` : "" };
}
