// A pad for a mouse or a finger. The drawing is sent by its button or, with none, after each stroke.
const canvas = element.querySelector('canvas'), pen = canvas.getContext('2d');
Object.assign(pen, {lineWidth: 6, lineCap: 'round', lineJoin: 'round'});
const sendButton = element.querySelector('.send');
let isDrawing = false, sending;

function drawTo(event) {
  const scale = canvas.width / canvas.clientWidth;
  pen.lineTo(event.offsetX * scale, event.offsetY * scale);
  pen.stroke();
}

async function send() {
  const blob = await new Promise(done => canvas.toBlob(done));
  const {path} = await upload(new File([blob], 'drawing.png'));
  props.value = {path, meta: {_type: 'gradio.FileData'}};
  trigger('upload');
}

canvas.addEventListener('pointerdown', event => {
  clearTimeout(sending);
  isDrawing = true;
  canvas.setPointerCapture(event.pointerId);
  pen.beginPath();
  drawTo(event);
});
canvas.addEventListener('pointermove', event => isDrawing && drawTo(event));
canvas.addEventListener('lostpointercapture', () => {
  isDrawing = false;
  if (!sendButton) sending = setTimeout(send, 400);
});
sendButton?.addEventListener('click', send);
element.querySelector('button').addEventListener('click', () => {
  clearTimeout(sending);
  pen.clearRect(0, 0, canvas.width, canvas.height);
});
