// The marks made on recent videos. The key is a file's size in bytes, since its name may hold fencers' names.
const MAX_DRAFT_COUNT = 20;

const readDrafts = () => new Map(JSON.parse(localStorage.uploadDrafts ?? "[]"));

export const loadDraft = (size) => readDrafts().get(size);

export function saveDraft(size, draft) {
  const drafts = readDrafts();
  drafts.delete(size); // so that the most recent is last
  localStorage.uploadDrafts = JSON.stringify([...drafts.set(size, draft)].slice(-MAX_DRAFT_COUNT));
  sessionStorage.lastDraftSize = size;
}

/** Return the key of the last draft that this tab saved, or null. */
export const getLastDraftSize = () => JSON.parse(sessionStorage.lastDraftSize ?? "null");
