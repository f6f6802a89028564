// Taking the files and folders that are chosen or dropped, each with its path below its folder.

import { byId, typedById } from "../../page/dom.js";

/** @typedef {{file: File, path: string}} Chosen */

/** @param {(chosen: Chosen[]) => void} receive */
export function startChoosing(receive) {
  for (const id of ["files", "folder"]) {
    const input = typedById(id, HTMLInputElement);
    byId(`choose-${id}`).onclick = () => input.click();
    input.onchange = () => {
      const files = [...(input.files ?? [])];
      const chosen = files.map((file) => ({ file, path: file.webkitRelativePath || file.name }));
      receive(inOrder(chosen.filter(({ path }) => !path.split("/").slice(1).some(isHidden))));
      input.value = "";
    };
  }

  const zone = byId("drop");
  addEventListener("dragover", (event) => {
    event.preventDefault();
    zone.classList.add("over");
  });
  addEventListener("dragleave", () => zone.classList.remove("over"));
  addEventListener("drop", async (event) => {
    event.preventDefault();
    zone.classList.remove("over");
    const dropped = await Promise.all([...(event.dataTransfer?.items ?? [])].map(filesOfItem));
    receive(inOrder(dropped.flat()));
  });
}

/**
 * @param {DataTransferItem} item
 * @returns {Promise<Chosen[]>}
 */
async function filesOfItem(item) {
  const file = item.getAsFile();
  const entry = item.webkitGetAsEntry();
  if (!file) return [];
  // A folder that cannot be listed is passed on as one file, so that it shows as unreadable.
  const itself = [{ file, path: file.name }];
  return entry?.isDirectory ? filesUnder(entry).catch(() => itself) : itself;
}

/**
 * @param {FileSystemEntry} entry
 * @returns {Promise<Chosen[]>}
 */
async function filesUnder(entry) {
  if (entry.isFile) {
    const fileEntry = /** @type {FileSystemFileEntry} */ (entry);
    const file = await new Promise((resolve, reject) => fileEntry.file(resolve, reject));
    return [{ file, path: entry.fullPath.replace(/^\//, "") }];
  }
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  const found = [];
  while (true) {
    /** @type {FileSystemEntry[]} */
    const some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (some.length === 0) return found.flat();
    for (const each of some) {
      if (!isHidden(each.name)) found.push(await filesUnder(each));
    }
  }
}

/** @param {string} name */
function isHidden(name) {
  return name.startsWith(".");
}

/** @param {Chosen[]} chosen */
function inOrder(chosen) {
  const { compare } = new Intl.Collator("en", { numeric: true });
  return chosen.toSorted((a, b) => compare(a.path, b.path));
}
