// Reading a chosen folder's layout as `owcl teach` does: which photos belong to which class.

import { count } from "../core/text.js";

const SPLIT = new RegExp(
  "^(?:seg[_ -]?)?(train(?:ing|val)?|val(?:id(?:ation)?)?|dev|eval(?:uation)?|test(?:ing|s)?" +
    "|holdout)([_ -]?(set|data|images?|imgs?|split))?[_ -]?\\d*$",
  "i",
);
const WRAPPER = /^(images|data|dataset)$/i;
const DATASET_PART = /^(images|imgs?|JPEGImages|labels|annotations)$/i;
const LABEL_FILE = /\.(csv|tsv|json|ya?ml|xml)$|\/labels\/.*\.txt$/i;

export const pathOf = (file) => file.webkitRelativePath || file.name;

/** A map from each key to its files. Files with no key are left out. */
export function groupFiles(files, keyOf) {
  const groups = new Map();
  for (const file of files) {
    const key = keyOf(file);
    if (key && !groups.has(key)) groups.set(key, []);
    groups.get(key)?.push(file);
  }
  return groups;
}

const foldersAt = (files, depth) =>
  groupFiles(files, (file) => pathOf(file).split("/").slice(0, -1)[depth]);

/**
 * Returns `classes`, a map from a name to its files; a message for each of the `unusedSplits`; and
 * the `unsorted` files, which are in no class's folder.
 */
export function classFolders(files, depth = 1) {
  const folders = foldersAt(files, depth);
  const hasSubfolders = (name) => foldersAt(folders.get(name), depth + 1).size > 0;
  const names = [...folders.keys()];
  if (names.length === 1 && WRAPPER.test(names[0]) && hasSubfolders(names[0])) {
    return classFolders(files, depth + 1);
  }
  const splits = names.filter((name) => SPLIT.test(name) && hasSubfolders(name));
  const isKind = (name, kind) => name.match(SPLIT)[1].toLowerCase().startsWith(kind);
  const training = splits.filter((name) => isKind(name, "train"));
  const taught = training.length ? training : splits.filter((name) => !isKind(name, "test"));
  const unused = splits.length ? names.filter((name) => !taught.includes(name)) : [];
  const classes = splits.length
    ? foldersAt(taught.flatMap((name) => folders.get(name)), depth + 1)
    : folders;
  const placed = new Set([...classes.values(), ...unused.map((name) => folders.get(name))].flat());
  return {
    classes,
    unusedSplits: unused.map((name) => {
      const size = count(folders.get(name).length, "file");
      return `${name} is left out, as it is not for training (${size})`;
    }),
    unsorted: files.filter((file) => !placed.has(file)),
  };
}

/** Whether the labels are in files, and not in the names of these folders. */
export function needsLabelFiles(files, classNames) {
  const isPart = (name) => DATASET_PART.test(name) || SPLIT.test(name);
  const hasLabelFile = files.some((file) => LABEL_FILE.test(pathOf(file)));
  const isZip = files.length === 1 && /\.zip$/i.test(files[0].name);
  return isZip || (hasLabelFile && classNames.some(isPart));
}
