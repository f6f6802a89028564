// The lists at the side, which divide up a batch or the examples. Each kind has a list of its own.

import { EXAMPLES, labelOf, project, shownBatch, store } from "./store.js";

/** @typedef {import("./types.js").Photo} Photo */

/**
 * @typedef {object} List
 * @property {string} key
 * @property {string} title
 * @property {string} hint
 * @property {Photo[]} photos
 * @property {import("./types.js").Kind} [kind]
 */

/**
 * Give the lists to offer. An empty one is left out, unless it is the first or is being shown.
 * @returns {List[]}
 */
export function listsNow() {
  const { photos, batch } = project();
  const usable = photos.filter((photo) => !(photo.leftOut || photo.missing || photo.unreadable));
  const lists = batch === EXAMPLES ? ofExamples(usable) : ofBatch(usable);
  lists.push(
    {
      key: "left-out",
      title: "Left out by you",
      hint: "These are neither learned nor sorted. Answer one to bring it back.",
      photos: photos.filter((photo) => photo.leftOut),
    },
    {
      key: "unreadable",
      title: "Cannot be read",
      hint: "These have no verdict, and sorting leaves them where they are.",
      photos: photos.filter((photo) => photo.unreadable),
    },
    {
      key: "missing",
      title: "Missing",
      hint: "These files have been deleted or replaced, or moved out of the app's folder.",
      photos: photos.filter((photo) => photo.missing),
    },
  );
  return lists.filter(
    ({ key, photos }, place) => place === 0 || photos.length > 0 || key === store.list,
  );
}

/**
 * @param {Photo[]} photos
 * @returns {List[]}
 */
function ofExamples(photos) {
  const hint = "The most typical come first. Choose any that are wrong, and say what they are.";
  return [
    { key: "all", title: "All", hint, photos },
    ...byKind(photos, hint),
    {
      key: "aside",
      title: "Set aside",
      hint: "These were not learned, for the reason under each. If one belongs, say what it is.",
      photos: photos.filter((photo) => photo.setAside),
    },
    {
      key: "doubts",
      title: "Look again",
      hint: "These were learned, but may be filed wrongly.",
      photos: photos.filter((photo) => photo.doubt && !photo.setAside),
    },
  ];
}

/**
 * @param {Photo[]} photos
 * @returns {List[]}
 */
function ofBatch(photos) {
  const answered = photos.filter((photo) => photo.answer !== undefined);
  const byYou = {
    key: "answered",
    title: "Answered by you",
    hint: "These are examples now.",
    photos: answered,
  };
  if (shownBatch()?.finished) {
    const hint =
      "This batch is finished. An answer here still teaches the model, but moves no file.";
    return [{ key: "all", title: "All", hint, photos }, ...byKind(photos, hint), byYou];
  }
  const open = photos.filter((photo) => photo.answer === undefined);
  return [
    {
      key: "all",
      title: "Strangest first",
      hint: "Correct any wrong verdict, and the model learns from it.",
      photos: open,
    },
    {
      key: "questions",
      title: "Worth answering",
      hint: "Your answers on these would teach the model most.",
      photos: project().questions.flatMap((id) => store.photos.get(id) ?? []),
    },
    ...byKind([...open, ...answered], "The strangest come first, and your own answers last."),
    byYou,
  ];
}

/**
 * @param {Photo[]} photos
 * @param {string} hint
 * @returns {List[]}
 */
function byKind(photos, hint) {
  const members = Map.groupBy(photos, labelOf);
  const kinds = project().kinds.toSorted((a, b) => Number(a.faulty) - Number(b.faulty));
  return kinds.map((kind) => ({
    key: `kind/${kind.label}`,
    title: kind.words,
    hint,
    photos: members.get(kind.label) ?? [],
    kind,
  }));
}
