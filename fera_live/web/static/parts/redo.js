// The acts that this tablet has undone, newest last. A new act from any tablet, or another bout, empties it.
export class RedoStack {
  #items = [];
  #bout = null;
  #newestActId = 0;
  #isSending = false;

  /** Called with each state of the bout. Act ids only grow, so a larger one is a new act. */
  update(bout) {
    const actId = bout.last_act?.id ?? 0;
    if (bout.id !== this.#bout?.id || (actId > this.#newestActId && !this.#isSending)) this.#items = [];
    if (!this.#isSending) this.#newestActId = Math.max(this.#newestActId, actId);
    this.#bout = bout;
  }

  /** Records the last act of `bout`, which is the state from before the undo. */
  push({ id: boutId, last_act: { id, act }, touches }) {
    if (boutId !== this.#bout.id || this.#items.some((item) => item.id === id)) return;
    const touch = touches.find((entry) => entry.id === act.touch);
    this.#items.push({ id, act, addedNumber: touch?.is_added && touch.number });
  }

  /** The act that a redo would send. An added touch gets a new id when it is redone, so it is found by its number. */
  peek() {
    const { act, addedNumber } = this.#items.at(-1) ?? {};
    const touch = this.#bout.touches.find(({ number, is_added }) => is_added && number === addedNumber);
    return touch ? { ...act, touch: touch.id } : act;
  }

  /** `send(act, key)` resolves to the new act's id, to null if it changed nothing, or to undefined if it failed. */
  async redo(send) {
    const item = this.#items.at(-1);
    if (!item || this.#isSending) return;
    this.#isSending = true;
    const actId = await send(this.peek(), `redo-${item.id}`); // one key, so two tablets redo it once
    this.#isSending = false;
    if (actId === undefined) return;
    this.#items = this.#items.filter((other) => other !== item);
    this.#newestActId = Math.max(this.#newestActId, actId);
  }
}
