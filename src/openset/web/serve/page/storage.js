// Keeping the uploads in the browser's own database, so that a reload does not lose the results.

/** @typedef {import("./uploads.js").Upload} Upload */

const STORE = "uploads";
const INTERRUPTED = "The page was closed or reloaded before this was checked. Choose it again.";

/** @type {Promise<IDBDatabase> | undefined} */
let database;

/**
 * Give the stored uploads in the order in which they were given.
 * @returns {Promise<Upload[]>}
 */
export async function storedUploads() {
  const request = await transact("readonly", (store) => store.getAll());
  /** @type {Upload[]} */
  const uploads = request.result;
  return uploads.sort((a, b) => a.time - b.time || a.place - b.place);
}

/**
 * Store these uploads as they would be after a reload, which is without their files.
 * @param {Upload[]} uploads
 */
export function store(uploads) {
  return transact("readwrite", (records) => {
    for (const upload of uploads) {
      records.put({ ...upload, file: undefined, problem: upload.rows ? undefined : INTERRUPTED });
    }
  });
}

/** @param {Upload[]} uploads */
export function forget(uploads) {
  return transact("readwrite", (records) => {
    for (const { id } of uploads) records.delete(id);
  });
}

/**
 * Do some work in a transaction, and give its result once that is complete.
 * @template T
 * @param {IDBTransactionMode} mode
 * @param {(records: IDBObjectStore) => T} work
 * @returns {Promise<T>}
 */
async function transact(mode, work) {
  database ??= openDatabase();
  const transaction = (await database).transaction(STORE, mode);
  const result = work(transaction.objectStore(STORE));
  transaction.commit();
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(result);
    transaction.onabort = () => reject(transaction.error);
  });
}

/** @returns {Promise<IDBDatabase>} */
function openDatabase() {
  return new Promise((resolve, reject) => {
    // A proxy may put several servers under one host, so each address has its own database.
    const request = indexedDB.open(`openset ${location.pathname}`);
    request.onupgradeneeded = () => request.result.createObjectStore(STORE, { keyPath: "id" });
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}
