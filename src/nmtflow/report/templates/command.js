// A report that is opened in its pair's directory knows the model's absolute path, also after the
// project was moved. That path works in any directory, unless it is a Windows one.
const isPublishedFile = location.href.startsWith("file:///") && location.pathname.endsWith(`/${pair}/report.html`);
if (isPublishedFile && !/^\/[a-z]:/i.test(location.pathname)) {
  const path = decodeURIComponent(new URL(modelDirectory, location).pathname);
  document.getElementById("model-argument").textContent = /^[\w/.+-]+$/.test(path) ? path : `'${path.replaceAll("'", "'\\''")}'`;
  document.getElementById("working-directory").hidden = true;
}

const copyButton = document.getElementById("copy-command");
copyButton.hidden = !navigator.clipboard;
copyButton.onclick = async () => {
  await navigator.clipboard.writeText(document.getElementById("command").textContent);
  copyButton.textContent = "Copied";
};
copyButton.onblur = () => (copyButton.textContent = "Copy");
