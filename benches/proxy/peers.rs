//! The other proxies.

use crate::Bench;
use crate::common::{Result, Server};

/// One nginx process that forwards bytes over kept-alive connections, serves `/list.json`, and logs nothing.
pub fn nginx(Bench { folder, core }: Bench<'_>) -> Result<Server> {
    Server::start("nginx", folder, core, |address| {
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path .;"))
            .join(" ");
        let folder_name = folder.display().to_string();
        // With its default buffers, nginx would spend several times as much on a large reply.
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
            http {{
                access_log off; sendfile off; keepalive_requests 1000000000; {temporary}
                upstream backend {{ server unix:{folder_name}/backend.sock; keepalive 256; keepalive_requests 1000000000; }}
                server {{
                    listen {address}; proxy_http_version 1.1; proxy_set_header Connection \"\";
                    location / {{ proxy_pass http://backend; }}
                    location /large {{ proxy_pass http://backend; proxy_buffering off; proxy_buffer_size 64k; proxy_buffers 4 64k; }}
                    location /list.json {{ root .; }}
                }}
            }}"
        );
        std::fs::write(folder.join("nginx.conf"), config)?;
        // Debian keeps it outside an ordinary user's PATH.
        let program = if std::fs::exists("/usr/sbin/nginx")? {
            "/usr/sbin/nginx"
        } else {
            "nginx"
        };
        Ok([
            program,
            "-e",
            "stderr",
            "-c",
            "nginx.conf",
            "-p",
            &folder_name,
        ]
        .map(str::to_owned)
        .into())
    })
}

/// FastMCP with the same tool, if `FASTMCP_PYTHON` names an interpreter that has it.
pub fn fastmcp(Bench { folder, core }: Bench<'_>) -> Result<Option<Server>> {
    let Ok(python) = std::env::var("FASTMCP_PYTHON") else {
        println!("FastMCP is left out, since FASTMCP_PYTHON is not set.");
        return Ok(None);
    };
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/proxy/fastmcp_peer.py");
    Server::start("FastMCP", folder, core, |address| {
        Ok(vec![python, script.into(), address.port().to_string()])
    })
    .map(Some)
}
