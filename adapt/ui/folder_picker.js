// Gradio's folder upload loses sub-folder names, so the files travel as one bundle:
// a signature, a JSON line of [path, size] pairs, then their bytes (see adapt/data/entries.py).
const SHRINK_ABOVE_BYTES = 400e3, SHRUNK_SIDE = 768;
const say = (text, isRefusal = false) => {
  const status = element.querySelector('.status');
  status.textContent = text;
  status.classList.toggle('refusal', isRefusal);
};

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

function checkSize(bytes) {
  if (bytes > props.limits.bytes)
    throw new Error(`This is over the limit of ${props.limits.bytes / 1e9} GB.`);
}

async function bundle(files) {
  if (files.length > props.limits.pictures)
    throw new Error(`These ${files.length.toLocaleString('en')} files are over the limit of ` +
      `${props.limits.pictures.toLocaleString('en')} pictures.`);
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

async function send(pending) {
  try {
    const files = (await pending).filter(([path]) => !/(^|\/)(\.|__MACOSX\/)/.test(path));
    if (!files.length) throw new Error('That folder is empty.');
    const isLoneFile = files.length === 1 && !files[0][0].includes('/');
    const file = isLoneFile ? files[0][1] : await bundle(files);
    checkSize(file.size);
    say('Uploading…');
    const {path} = await upload(file);
    props.value = {path, meta: {_type: 'gradio.FileData'}};
    trigger('upload');
    say('or drop them here. Sub-folder names are labels.');
  } catch (error) {
    say(error.message || 'The upload failed: try again.', true);
  }
}

element.addEventListener('change', ({target}) => {
  send([...target.files].map(file => [file.webkitRelativePath || file.name, file]));
  target.value = '';
});
element.addEventListener('dragover', event => event.preventDefault());
element.addEventListener('drop', event => {
  event.preventDefault();
  // The items are gone after the first await.
  const roots = [...event.dataTransfer.items].map(item => item.webkitGetAsEntry()).filter(Boolean);
  send(Promise.all(roots.map(walk)).then(found => found.flat()));
});
