// An action applies to what the operator was looking at. Every button that changes the robot has a
// `data-subject`: a text that says what it does, and to what. Its press is refused if the operator
// cannot yet have seen that subject in that place.

const REACTION_MS = 400;
const MIN_VISIBLE_PX = 80; // of a card, for a key to act on it

// By button: when it last moved, and when its subject last changed.
const movedAt = new WeakMap();
const changedAt = new WeakMap();
const timers = new WeakMap();
let pressedAt = -Infinity;

const buttonsIn = (element) => [...element.querySelectorAll("[data-subject]")];

function snapshot(button) {
  const { left, top } = button.getBoundingClientRect();
  return { left, top, subject: button.dataset.subject };
}

/** Calls `render`, and blocks the buttons that it adds, moves or changes. */
export function guardChanges(render) {
  const earlier = new Map(buttonsIn(document).map((button) => [button, snapshot(button)]));
  render();
  for (const button of buttonsIn(document)) {
    const [before, after] = [earlier.get(button), snapshot(button)];
    if (!before) block(button, movedAt);
    else if (before.subject !== after.subject) block(button, changedAt);
    else if (Math.hypot(after.left - before.left, after.top - before.top) > 4) {
      block(button, movedAt);
    }
  }
}

/** Moves the focus to a card on the operator's behalf. A key that follows at once is refused. */
export function moveFocusTo(card) {
  card.focus({ preventScroll: true });
  for (const button of buttonsIn(card)) block(button, changedAt);
}

function block(button, times) {
  times.set(button, performance.now());
  button.ariaDisabled = true;
  clearTimeout(timers.get(button));
  timers.set(button, setTimeout(() => (button.ariaDisabled = null), REACTION_MS + 10));
}

function isInView(card) {
  const { top, bottom, height } = card.getBoundingClientRect();
  const visibleTop = Math.max(top, document.getElementById("bar").getBoundingClientRect().bottom);
  return Math.min(bottom, innerHeight) - visibleTop >= Math.min(MIN_VISIBLE_PX, height / 2);
}

/** `onRefused` gets the reason, in words for the operator. */
export function guardPresses(onRefused) {
  addEventListener("pointerdown", (event) => (pressedAt = event.timeStamp), true);
  const onClick = (event) => {
    const button = event.target.closest("[data-subject]");
    if (!button) return;
    // A key follows the focus, so it is not affected by where its button is.
    const isKey = event.detail === 0;
    const seenAt = (isKey ? performance.now() : pressedAt) - REACTION_MS;
    const card = button.closest("article");
    const refuse = (reason) => {
      event.preventDefault();
      event.stopPropagation();
      if (reason) onRefused(`${reason}, so nothing was done.`);
    };
    if (event.detail > 1) refuse(); // the second half of a double tap
    else if (changedAt.get(button) > seenAt) refuse("That had only just changed");
    else if (!isKey && movedAt.get(button) > seenAt) refuse("That had only just moved");
    else if (isKey && card && !isInView(card)) {
      card.scrollIntoView({ block: "nearest" });
      refuse("That card was out of sight");
    }
  };
  addEventListener("click", onClick, true);
}
