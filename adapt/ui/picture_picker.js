// One picture: from a file, the clipboard or the camera. The server decides what it can read.
const video = element.querySelector('video'), camera = element.querySelector('.camera');

function stopCamera() {
  video.srcObject?.getTracks().forEach(track => track.stop());
  video.srcObject = null;
  video.hidden = true;
  camera.textContent = 'Use the camera';
}

function take([file]) {
  stopCamera();
  sendFile(file);
}

whenChosen(take);
whenDropped(dropped => take(dropped.files));
document.addEventListener('paste', ({clipboardData: {files}}) => {
  if (element.checkVisibility() && files.length) take(files);
});

element.querySelector('.paste').addEventListener('click', async () => {
  try {
    const [item] = await navigator.clipboard.read();
    const picture = await item.getType(item.types.find(type => type.startsWith('image/')));
    take([new File([picture], 'pasted picture')]);
  } catch {
    say('No picture could be read from the clipboard: copy one, and press Ctrl+V or ⌘V.', true);
  }
});

camera.addEventListener('click', async event => {
  if (event.detail > 1) return;
  if (video.srcObject) {
    const canvas = new OffscreenCanvas(video.videoWidth, video.videoHeight);
    canvas.getContext('2d').drawImage(video, 0, 0);
    take([canvas.convertToBlob().then(shot => new File([shot], 'photograph.png'))]);
    return;
  }
  try {
    const stream = await navigator.mediaDevices.getUserMedia({video: {facingMode: 'environment'}});
    stopCamera();
    Object.assign(video, {srcObject: stream, hidden: false});
    await video.play();
    camera.textContent = 'Take the photograph';
    say('');
  } catch {
    stopCamera();
    say('The camera is missing or not allowed here: allow it in the browser, or choose a file.', true);
  }
});
new ResizeObserver(() => element.checkVisibility() || stopCamera()).observe(element);
