// One photo's tile, with the marks on its defects if it is flagged.

import { fill, html } from "../../page/dom.js";
import { pictureElement } from "../../page/pictures.js";
import { call } from "./api.js";
import { EXAMPLES, isFaulty, own, project, verdictOf } from "./store.js";

/** @typedef {import("./types.js").Photo} Photo */
/** @typedef {import("./types.js").Marks} Marks */

export class Tile {
  #verdict = html("div", { class: "verdict clipped" });
  #note = html("div", { class: "faint clipped" });
  #picture;
  #src;
  /** The version of the overview for which its marks were last asked for. */
  markedAt = -1;
  /** Whether the server had no picture to give. */
  hasFailed = false;

  /** @param {Photo} photo */
  constructor(photo) {
    this.#src = own(`small/${photo.id}`);
    this.#picture = pictureElement({ src: this.#src, name: "" });
    this.#picture.querySelector("img")?.addEventListener("error", () => {
      this.hasFailed = true;
      fill(this.#picture, html("span", { class: "faint absent" }, "No picture"));
    });
    this.element = html(
      "div",
      { class: "tile", role: "option", id: `photo-${photo.id}`, "data-photo": photo.id },
      this.#picture,
      this.#verdict,
      this.#note,
      html("button", { tabindex: -1 }, "Enlarge"),
    );
  }

  /** @param {Photo} photo */
  draw(photo) {
    const isAnswered = photo.answer !== undefined && project().batch !== EXAMPLES;
    const note = photo.unreadable ?? photo.doubt ?? photo.name.split("/").at(-1) ?? "";
    const isGuessed = photo.answer === undefined && isFaulty(photo) && photo.likelyFault;
    const words = isGuessed ? `${verdictOf(photo)} (${photo.likelyFault}?)` : verdictOf(photo);
    this.#verdict.textContent = isAnswered ? `✓ ${words}` : words;
    this.#note.textContent = note;
    this.element.title = photo.unreadable ? `${photo.name}\n${note}` : photo.name;
    this.element.classList.toggle("unknown", isFaulty(photo));
    this.element.classList.toggle("bare", !isFaulty(photo));
  }

  /** @param {Marks | undefined} marks */
  mark(marks) {
    this.#picture.querySelector(".mark")?.remove();
    const marked = marks && pictureElement({ src: this.#src, name: "", ...marks });
    this.#picture.append(marked?.querySelector(".mark") ?? "");
  }

  remove() {
    this.#picture.querySelector("img")?.removeAttribute("src"); // or it would go on loading
    this.element.remove();
  }
}

/**
 * Fetch and draw the heatmaps of flagged tiles, unless they are up to date with the model.
 * @param {Map<string, Tile>} tiles  The flagged tiles in sight, by their photos' ids.
 */
export async function markDefects(tiles) {
  const { method, version } = project();
  const waiting = [...tiles].filter(([, tile]) => tile.markedAt !== version);
  if (method !== "patch" || waiting.length === 0) return;
  for (const [, tile] of waiting) tile.markedAt = version;
  const response = await call(own("marks"), { photos: waiting.map(([id]) => id) }).catch(
    () => null,
  );
  /** @type {Record<string, Marks>} */
  const marks = (await response?.json()) ?? {};
  for (const [id, tile] of waiting) {
    if (tile.markedAt === version) tile.mark(marks[id]);
  }
}
