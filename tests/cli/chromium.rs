//! Drives headless Chromium through its debugging pipe.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Stdio},
};

use serde_json::{Value, json};

use crate::{fixture::wait_until, support::Desk};

/// A browser with one tab, which ends with this value.
pub struct Chromium {
    child: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: u64,
    /// Errors and warnings that pages have logged.
    pub complaints: Vec<Value>,
}

impl Chromium {
    /// Starts it, or says that the test is skipped.
    pub fn start(desk: &Desk) -> Option<Self> {
        if desk.program("chromium").arg("--version").output().is_err() {
            println!("skipped: chromium is not installed");
            return None;
        }
        // It takes commands on descriptor 3 and answers on 4. Its own sandbox won't start as root.
        let mut child = (desk.program("sh"))
            .args(["-c", r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"])
            .args(["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"])
            .args([
                "--remote-debugging-pipe",
                "--disable-background-networking",
                "--hide-scrollbars",
            ])
            .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        let mut browser = Self { child, replies, session: None, calls: 0, complaints: Vec::new() };
        let mut target = browser.call("Target.createTarget", &json!({"url": "about:blank"}));
        target["flatten"] = true.into();
        browser.session = Some(browser.call("Target.attachToTarget", &target)["sessionId"].take());
        browser.call("Runtime.enable", &json!({}));
        browser.call("Log.enable", &json!({}));
        Some(browser)
    }

    /// The reply's result, or null where the call failed, as it may while a page loads.
    pub fn call(&mut self, method: &str, params: &Value) -> Value {
        self.calls += 1;
        let mut command = json!({"id": self.calls, "method": method, "params": params});
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        let command = format!("{command}\0");
        self.child.stdin.as_mut().unwrap().write_all(command.as_bytes()).unwrap();
        loop {
            let mut message = Vec::new();
            self.replies.read_until(0, &mut message).unwrap();
            assert_eq!(message.pop(), Some(0), "chromium ended");
            let mut message: Value = serde_json::from_slice(&message).unwrap();
            match message["method"].as_str() {
                Some("Runtime.exceptionThrown" | "Runtime.consoleAPICalled" | "Log.entryAdded") => {
                    self.complaints.push(message);
                }
                None if message["id"] == self.calls => return message["result"].take(),
                _ => {}
            }
        }
    }

    pub fn evaluate(&mut self, script: &str) -> Value {
        let mut result =
            self.call("Runtime.evaluate", &json!({"expression": script, "returnByValue": true}));
        assert!(result["exceptionDetails"].is_null(), "{script}: {result}");
        result["result"]["value"].take()
    }

    /// Waits for a loaded page on which `condition` holds.
    #[track_caller]
    pub fn until(&mut self, condition: &str) {
        let script = format!("document.readyState == 'complete' && !!({condition})");
        wait_until(condition, || self.evaluate(&script) == true);
    }

    pub fn open(&mut self, url: &str) {
        self.call("Page.navigate", &json!({"url": url}));
        self.until(&format!("location.href == {}", json!(url)));
    }

    pub fn emulate(&mut self, (width, height): (u32, u32), scheme: &str) {
        let screen =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", &screen);
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.call("Emulation.setEmulatedMedia", &features);
    }

    /// Presses Tab until the focus is on an element that matches `selector` and holds `text`.
    #[track_caller]
    pub fn tab_to(&mut self, selector: &str, text: &str) {
        let (selector, text) = (json!(selector), json!(text));
        let there = format!(
            "(e => e.matches({selector}) && e.textContent.includes({text}) \
             && getComputedStyle(e).outlineStyle != 'none')(document.activeElement)"
        );
        // No count of presses would do: a page that is not yet painted drops them.
        wait_until(&format!("Tab reaches {selector} {text}"), || {
            self.press("Tab", 9, "");
            self.evaluate(&there) == true
        });
    }

    pub fn enter(&mut self) {
        self.press("Enter", 13, "\r");
    }

    fn press(&mut self, key: &str, code: u8, text: &str) {
        for kind in ["keyDown", "keyUp"] {
            let event =
                json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text});
            self.call("Input.dispatchKeyEvent", &event);
        }
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        // It quits, with its helpers, when the pipe closes.
        self.child.stdin.take();
        self.child.wait().unwrap();
    }
}
