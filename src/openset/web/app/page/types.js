// What the server tells the page. views.py and choosing.py make these.

/**
 * What changes from moment to moment.
 * @typedef {object} Status
 * @property {string} project  The id of the open project.
 * @property {number} version  When this changes, the overview must be loaded again.
 * @property {boolean} busy
 * @property {boolean} learning  Whether the verdicts are about to change.
 * @property {boolean} paused  Whether learning was cancelled or has failed.
 * @property {{words: string, total: number | null, done: number} | null} task
 * @property {string | null} error
 * @property {News} news
 * @property {string | null} undo  The step that Undo would take back, in words.
 * @property {boolean} undoMovesFiles
 * @property {string | null} redo
 */

/**
 * What the last step did.
 * @typedef {object} News
 * @property {number} serial  Rises with each piece of news, even if its text is the same.
 * @property {string} text
 * @property {"undo" | "redo" | null} offer
 * @property {string[]} notes
 * @property {number | null} batch  The batch that the step has made.
 */

/**
 * The project, and the photos of the batch that is shown.
 * @typedef {object} Overview
 * @property {string} project
 * @property {number} version
 * @property {string} name
 * @property {boolean} started
 * @property {boolean} hasModel
 * @property {string} noun  The word for one sample, such as "photo".
 * @property {boolean} inspecting  Whether the project tells good from faulty, and names no kinds.
 * @property {boolean} asksFaulty  Whether a new name could be a fault's.
 * @property {"auto" | "patch"} method
 * @property {boolean} canChangeMethod
 * @property {boolean} looksLikeParts  Whether to suggest looking for small defects.
 * @property {string[]} outlook  Sentences on what the model should catch, and where it may fail.
 * @property {Kind[]} kinds
 * @property {number} exampleCount
 * @property {number} missingExamples
 * @property {boolean} canSortExamples
 * @property {Batch[]} batches
 * @property {number} batch  The number of the batch that is shown, or 0 for the examples.
 * @property {Photo[]} photos
 * @property {string[]} questions  The ids of the photos that are most worth answering.
 * @property {Slider | null} slider
 */

/**
 * A known kind, a named fault, or the unknown.
 * @typedef {object} Kind
 * @property {string} label
 * @property {string} words  As it is shown.
 * @property {boolean} faulty
 * @property {string | null} key  The keyboard key that answers with it, which never changes.
 * @property {boolean} answerable  False if only the verdicts of a finished batch still use it.
 */

/**
 * @typedef {object} Batch
 * @property {number} number
 * @property {string} title
 * @property {string | null} started
 * @property {number} count
 * @property {boolean} finished
 * @property {boolean} follows
 * @property {string | null} sortedInto
 */

/**
 * @typedef {object} Photo
 * @property {string} id  Follows from the file's content.
 * @property {string} name
 * @property {string} [answer]  The user's label.
 * @property {string} [settled]  Its label when its batch was finished.
 * @property {string} [closest]  The known kind that the model finds it most like.
 * @property {number} [flaggedFrom]  The first step of the slider at which it is flagged.
 * @property {string} [reason]  Why it is strange, to show if it is flagged.
 * @property {string} [likelyFault]  The named fault that it is most like, if it is flagged.
 * @property {number} [novelty]
 * @property {number} [pValue]
 * @property {string} [doubt]  Why it looks wrong as an example.
 * @property {boolean} [setAside]  Whether it was not learned because of that doubt.
 * @property {string} [unreadable]  Why it could not be read.
 * @property {boolean} [missing]
 * @property {boolean} [leftOut]
 */

/**
 * @typedef {object} Slider
 * @property {number[]} rates  The false-alarm rate at each step.
 * @property {number} step  The step at which the slider stands.
 * @property {number[] | null} thresholds  At each step, unless each kind has its own.
 * @property {number[]} scores  The calibration scores, in rising order.
 * @property {number} leastP  The lowest p-value that the model can give.
 */

/**
 * Where a photo differs from the good ones.
 * @typedef {Pick<import("../../page/pictures.js").Picture, "map" | "threshold">} Marks
 */

/**
 * @typedef {object} Near
 * @property {{id: string, name: string, label: string}[]} near  The closest examples.
 * @property {number[][]} [outlines]
 * @property {number[]} [size]
 * @typedef {Marks & Near} Detail
 */

/**
 * @typedef {object} Listing
 * @property {{name: string, previews: string[]}[]} folders
 * @property {number} files
 * @property {string[]} previews
 */

/**
 * The examples that a folder holds, by subfolder.
 * @typedef {"good" | "faulty" | "skip"} Choice
 * @typedef {{name: string, count: number, suggested: Choice | null, previews: string[]}} Group
 * @typedef {{mustAsk: boolean, groups: Group[]}} Survey
 */

/** @typedef {{id: string, name: string, changed: number}} ListedProject */

export {};
