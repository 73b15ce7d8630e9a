// A pad for a mouse or a finger. The drawing is sent by its button or, with none, after each stroke.
const canvas = element.querySelector('canvas'), pen = canvas.getContext('2d');
Object.assign(pen, {lineWidth: 6, lineCap: 'round', lineJoin: 'round'});
const sendButton = element.querySelector('.send'), {pads} = shiftLab, {tab} = props;
let isDrawing = false;

function drawTo(event) {
  const scale = canvas.width / canvas.clientWidth;
  pen.lineTo(event.offsetX * scale, event.offsetY * scale);
  pen.stroke();
}

function keep(drawing) {
  pads[tab] = drawing;
  if (!sendButton) shiftLab.send(tab, 'set', 'drawing', drawing);
}

if (pads[tab]) Object.assign(new Image(), {src: pads[tab], onload() { pen.drawImage(this, 0, 0); }});
canvas.addEventListener('pointerdown', event => {
  isDrawing = true;
  canvas.setPointerCapture(event.pointerId);
  pen.beginPath();
  drawTo(event);
});
canvas.addEventListener('pointermove', event => isDrawing && drawTo(event));
for (const end of ['pointerup', 'pointercancel']) canvas.addEventListener(end, () => {
  if (isDrawing) keep(canvas.toDataURL());
  isDrawing = false;
});
sendButton?.addEventListener('click', () => shiftLab.send(tab, 'send', pads[tab] ?? ''));
element.querySelector('button').addEventListener('click', () => {
  pen.clearRect(0, 0, canvas.width, canvas.height);
  keep('');
});
