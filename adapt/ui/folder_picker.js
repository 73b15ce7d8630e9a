// Gradio's folder upload loses sub-folder names, so the files travel as one bundle:
// a signature, a JSON line of [path, size] pairs, then their bytes (see adapt/data/entries.py).
const SHRINK_ABOVE_BYTES = 400e3, SHRUNK_SIDE = 768;

// Only large JPEGs, which are most of the bytes. What the browser cannot read goes as it is.
async function shrunk(file) {
  if (file.size < SHRINK_ABOVE_BYTES || file.type !== 'image/jpeg') return file;
  try {
    const bitmap = await createImageBitmap(file);
    const [width, height] = [bitmap.width, bitmap.height].map(side => Math.min(side, SHRUNK_SIDE));
    const canvas = new OffscreenCanvas(width, height), pen = canvas.getContext('2d');
    pen.fillStyle = 'white';
    pen.fillRect(0, 0, width, height);
    pen.imageSmoothingQuality = 'high';
    pen.drawImage(bitmap, 0, 0, width, height);
    bitmap.close();
    return await canvas.convertToBlob({type: 'image/jpeg', quality: 0.96});
  } catch {
    return file;
  }
}

async function walk(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise(entry.file.bind(entry))]];
  const reader = entry.createReader(), found = [];
  // A reader hands over a hundred entries at a time.
  for (let some; (some = await new Promise(reader.readEntries.bind(reader))).length;)
    found.push(await Promise.all(some.map(walk)));
  return found.flat(2);
}

async function bundle(files) {
  if (files.length > props.most)
    throw new Error(`These ${files.length.toLocaleString('en')} files are over the limit of ` +
      `${props.most.toLocaleString('en')} pictures: choose fewer.`);
  const parts = [];
  for (let start = 0; start < files.length; start += 4) {
    if (start % 20 === 0) say(`Preparing ${start + 1} of ${files.length}…`);
    // A video is listed, so that it shows as skipped, but does not travel.
    parts.push(...await Promise.all(files.slice(start, start + 4).map(
      ([, file]) => file.type.startsWith('video/') ? new Blob() : shrunk(file))));
  }
  const index = JSON.stringify(files.map(([path], number) => [path, parts[number].size]));
  return new File([`shift-lab-bundle\n${index}\n`, ...parts], 'your upload');
}

async function asOneFile(pending) {
  const files = (await pending).filter(([path]) => !/(^|\/)(\.|__MACOSX\/)/.test(path));
  if (!files.length) throw new Error('That folder is empty: choose another.');
  const isLoneFile = files.length === 1 && !files[0][0].includes('/');
  return isLoneFile ? files[0][1] : bundle(files);
}

whenChosen(files => sendFile(asOneFile(files.map(file => [file.webkitRelativePath || file.name, file]))));
whenDropped(({items}) => {
  // The items are gone after the first await.
  const roots = [...items].map(item => item.webkitGetAsEntry()).filter(Boolean);
  sendFile(asOneFile(Promise.all(roots.map(walk)).then(found => found.flat())));
});
