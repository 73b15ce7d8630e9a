// What every picker shares: its status line, and files that are dropped on it.
const status = element.querySelector('.status'), usual = status.textContent;
const say = (text, isRefusal = false) => {
  status.textContent = text || usual;
  status.classList.toggle('refusal', isRefusal);
};
const sendFile = file => file && shiftLab.upload(props.tab, props.action, file, say);

function whenChosen(take) {
  element.addEventListener('change', ({target}) => {
    if (target.files.length) take([...target.files]);
    target.value = '';
  });
}

function whenDropped(take) {
  element.addEventListener('dragover', event => event.preventDefault());
  element.addEventListener('drop', event => {
    event.preventDefault();
    take(event.dataTransfer);
  });
}
