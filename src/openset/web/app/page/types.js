// What the server tells the page. views.py and choosing.py make these.

/**
 * What changes from moment to moment.
 * @typedef {object} Status
 * @property {string} project  The id of the open project.
 * @property {number} version  A new one calls for a new overview.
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
 * @property {number} serial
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
 * @property {string} noun  For one sample, such as "photo".
 * @property {boolean} inspecting  Whether it parts good from faulty, and does not name kinds.
 * @property {boolean} asksFaulty  Whether a new name could be a fault's.
 * @property {"auto" | "patch"} method
 * @property {boolean} canChangeMethod
 * @property {boolean} looksLikeParts
 * @property {string[]} outlook
 * @property {Kind[]} kinds
 * @property {number} exampleCount
 * @property {number} missingExamples
 * @property {boolean} canSortExamples
 * @property {Batch[]} batches
 * @property {number} batch  The number of the one that is shown, or 0 for the examples.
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
 * @property {string | null} key  Which answers with it, for as long as the project lasts.
 * @property {boolean} answerable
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
 * @property {string} id  Stands for its content.
 * @property {string} name
 * @property {string} [answer]  The user's label.
 * @property {string} [settled]  Its label when its batch was finished.
 * @property {string} [closest]  The known kind that the model finds it most like.
 * @property {number} [flaggedFrom]  The first step of the slider at which it is flagged.
 * @property {string} [reason]  Why, if it is flagged.
 * @property {string} [likelyFault]  The named fault that it is most like, if it is flagged.
 * @property {number} [novelty]
 * @property {number} [pValue]
 * @property {string} [doubt]  Why it looks wrong as an example.
 * @property {boolean} [setAside]
 * @property {string} [unreadable]  The cause.
 * @property {boolean} [missing]
 * @property {boolean} [leftOut]
 */

/**
 * @typedef {object} Slider
 * @property {number[]} rates  Of false alarms, at each step.
 * @property {number} step
 * @property {number[] | null} thresholds  At each step, unless each kind has its own.
 * @property {number[]} scores  The novelty of the examples, in rising order.
 * @property {number} leastP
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
