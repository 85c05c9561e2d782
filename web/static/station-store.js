// What the station keeps on the tablet. IndexedDB, since it can change the session and the outbox
// together, and says when they are on disk.

const settled = (request) => new Promise((resolve, reject) => {
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(request.error);
});

const opening = indexedDB.open("biotrial-station", 1);
opening.onupgradeneeded = () => {
  opening.result.createObjectStore("kept");
  opening.result.createObjectStore("outbox", { keyPath: "place", autoIncrement: true });
  opening.result.createObjectStore("crew", { keyPath: "subject" });
};
const database = await settled(opening);

export const kept = (name) => settled(database.transaction("kept").objectStore("kept").get(name));
export const all = (store) => settled(database.transaction(store).objectStore(store).getAll());

/** Runs `change({kept, outbox, crew})` all or nothing, and resolves once that is on disk. */
export function write(change) {
  return new Promise((resolve, reject) => {
    const names = [...database.objectStoreNames];
    const transaction = database.transaction(names, "readwrite", { durability: "strict" });
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(transaction.error);
    try {
      change(Object.fromEntries(names.map((name) => [name, transaction.objectStore(name)])));
    } catch (error) {
      transaction.abort();
      throw error;
    }
  });
}
