// Times a bit-serial stage: busy for the STEPS cycles after start, then done for one.
// The next start may come together with done.
`timescale 1ns / 1ps
`default_nettype none

module sagnac_step_timer #(
    parameter integer STEPS = 58
) (
    input  wire clk,
    input  wire rst,
    input  wire start,
    output reg  busy,
    output reg  done
);
  localparam integer BITS = $clog2(STEPS + 1);

  reg [BITS-1:0] left;

  always @(posedge clk) begin
    done <= busy && left == 1;
    if (start) begin
      busy <= 1;
      left <= STEPS[BITS-1:0];
    end else if (busy) begin
      busy <= left != 1;
      left <= left - 1'b1;
    end
    if (rst) {busy, done} <= 0;
  end
endmodule

`default_nettype wire
